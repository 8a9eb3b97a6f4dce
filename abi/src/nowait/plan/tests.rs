use super::*;
use crate::nowait::host::Activity;
use crate::nowait::patience::FULL;

const OUT: u8 = 3;
const HOST: Origin = Origin { parent: 1, thread: 1, level: 0 };
const WORKER: Origin = Origin { parent: 2, thread: 2, level: 1 };
const HELPER: libc::pthread_t = 9;
const TASKWAIT: Wait = Wait::Children { parent: HOST.parent, level: 0 };

struct Fixture {
    plan: Plan,
    now: Instant,
    tickets: Vec<Ticket>,
}

fn on(address: usize, kind: u8) -> Dependence {
    Dependence { address, len: 4, kind }
}

impl Fixture {
    fn late() -> Self {
        Self { plan: Plan::new(Schedule::Late, 1, 7), now: Instant::now(), tickets: Vec::new() }
    }

    fn random(seed: u64) -> Self {
        Self { plan: Plan::new(Schedule::Random, seed, 7), ..Self::late() }
    }

    fn host(&mut self) -> &mut Host {
        self.plan.change_host(self.now)
    }

    fn add_at(&mut self, origin: Origin, dependences: &[Dependence]) -> Option<Ticket> {
        let ticket = self.plan.add(Submitted { origin, construct: 0, dependences }, self.now);
        self.tickets.extend(ticket);
        ticket
    }

    fn add(&mut self, dependences: &[Dependence]) -> Ticket {
        self.add_at(HOST, dependences).unwrap()
    }

    fn next(&self) -> Option<Ticket> {
        let may_start = |&it: &Ticket| self.plan.turn_of(it, self.now) == Turn::Now;
        self.tickets.iter().copied().find(may_start)
    }

    /// The numbers of the tasks that land while the host's first thread waits, in order.
    fn landed_by(&mut self, wait: Wait) -> Vec<u64> {
        self.host().begin(HOST.thread, Activity::Waiting(wait));
        let mut order = Vec::new();
        while let Some(next) = self.next() {
            self.plan.start(next);
            assert!(self.next().is_none());
            self.plan.finish(next, self.now);
            order.push(next.number);
        }
        self.host().end(HOST.thread);
        order
    }

    /// Says whether that has cut the patience.
    fn expire(&mut self, ticket: Ticket) -> bool {
        self.now = self.now.max(ticket.deadline);
        let is_cut = self.plan.note_expiry(ticket, self.now);
        self.plan.finish(ticket, self.now);
        is_cut
    }
}

#[test]
fn unordered_tasks_land_newest_first_and_ordered_ones_in_order() {
    let mut fixture = Fixture::late();
    for dependences in [&[on(8, OUT)][..], &[on(8, Dependence::IN)], &[on(8, Dependence::IN)], &[]]
    {
        fixture.add(dependences);
    }
    assert!(fixture.next().is_none());
    assert_eq!(fixture.landed_by(TASKWAIT), [4, 1, 3, 2]);
}

#[test]
fn a_wait_for_dependences_lands_only_those_even_through_a_host_task() {
    let mut fixture = Fixture::late();
    fixture.add(&[on(8, OUT)]);
    fixture.add(&[on(16, OUT)]);
    fixture.add(&[on(24, Dependence::IN)]);
    fixture.plan.add_link(HOST.parent, &[on(8, Dependence::IN), on(32, OUT)]);
    assert_eq!(
        fixture.landed_by(
            fixture.plan.wait_for(HOST, &[on(32, Dependence::IN), on(24, Dependence::IN)])
        ),
        [1]
    );
    assert_eq!(
        fixture.landed_by(fixture.plan.wait_for(HOST, &[on(0, Dependence::ALL_MEMORY)])),
        [3, 2]
    );
}

#[test]
fn each_wait_leaves_the_tasks_that_it_does_not_cover() {
    let mut fixture = Fixture::late();
    for origin in [HOST, WORKER, Origin { parent: 3, ..WORKER }, HOST, WORKER] {
        fixture.add_at(origin, &[]);
    }
    assert_eq!(fixture.landed_by(Wait::Taskgroup { after: 3, level: 1 }), [5]);
    assert_eq!(fixture.landed_by(Wait::Children { parent: WORKER.parent, level: 1 }), [2]);
    assert_eq!(fixture.landed_by(Wait::Barrier { level: 1 }), [3]);
    assert_eq!(fixture.landed_by(TASKWAIT), [4, 1]);
}

#[test]
fn nothing_lands_while_another_thread_can_go_on() {
    let mut fixture = Fixture::late();
    let (barrier, region) = (Wait::Barrier { level: 1 }, 7);
    fixture.add_at(Origin { level: 1, ..HOST }, &[]);
    fixture.host().join_team(HOST.thread, Some(2));
    assert!(fixture.landed_by(barrier).is_empty());
    fixture.host().join_team(WORKER.thread, None);
    assert!(fixture.landed_by(barrier).is_empty() && fixture.landed_by(TASKWAIT).is_empty());

    fixture.host().await_team(WORKER.thread, region, 1);
    for activity in [Activity::Running, Activity::Waiting(Wait::Children { parent: 5, level: 1 })] {
        fixture.host().begin(WORKER.thread, activity);
        assert!(fixture.landed_by(barrier).is_empty());
        fixture.host().end(WORKER.thread);
    }
    assert_eq!(fixture.landed_by(barrier), [1]);
}

#[test]
fn a_host_task_gets_time_to_start() {
    let mut fixture = Fixture::late();
    let ticket = fixture.add(&[]);
    fixture.plan.note_host_task();
    fixture.host().begin(HOST.thread, Activity::Waiting(TASKWAIT));
    let settled = fixture.now + SETTLING;
    assert_eq!(
        [fixture.now, settled].map(|now| fixture.plan.turn_of(ticket, now)),
        [Turn::At(settled), Turn::Now]
    );
    fixture.host().runnable.insert(8);
    let later = fixture.now + SETTLING * KNOWN_TASK_FACTOR;
    assert_eq!(fixture.plan.turn_of(ticket, settled), Turn::At(later));
}

#[test]
fn a_wait_that_was_stuck_behind_another_thread_is_not_again() {
    let mut fixture = Fixture::late();
    fixture.host().begin(WORKER.thread, Activity::Running);
    fixture.host().begin(HOST.thread, Activity::Waiting(TASKWAIT));
    let first = fixture.add(&[]);
    assert!(fixture.next().is_none() && !fixture.expire(first));
    fixture.add(&[]);
    assert_eq!(fixture.landed_by(TASKWAIT), [2]);
}

#[test]
fn a_task_makes_way_when_all_helpers_are_at_the_gate() {
    let mut fixture = Fixture::late();
    for _ in 0..7 {
        let ticket = fixture.add(&[]);
        assert!(fixture.plan.arrive(ticket, HELPER) && fixture.plan.make_room().is_none());
    }
    fixture.add(&[on(8, OUT)]);
    assert_eq!(fixture.landed_by(fixture.plan.wait_for(HOST, &[on(8, Dependence::IN)])), [7, 8]);
}

#[test]
fn a_random_schedule_keeps_no_more_tasks_ready_than_there_are_helpers() {
    let mut fixture = Fixture::random(2);
    for _ in 0..7 {
        assert!(fixture.plan.make_room().is_none());
        fixture.add(&[]);
    }
    assert!(fixture.plan.make_room().is_some_and(|ticket| fixture.plan.is_urgent(ticket)));
}

#[test]
fn polling_in_a_loop_costs_a_bounded_time_and_spares_other_constructs() {
    let mut fixture = Fixture::late();
    let start = fixture.now;
    while let Some(ticket) = fixture.add_at(HOST, &[]) {
        assert!(fixture.expire(ticket));
    }
    assert!((FULL..FULL * 3 / 2).contains(&(fixture.now - start)));
    let elsewhere = Submitted { origin: HOST, construct: 1, dependences: &[] };
    assert_eq!(fixture.plan.add(elsewhere, fixture.now).unwrap().deadline, fixture.now + FULL);
}

#[test]
fn a_host_that_goes_on_submitting_is_not_soon_taken_to_poll() {
    let mut fixture = Fixture::late();
    let cuts = [(); 16].map(|()| {
        let first = fixture.add(&[]);
        fixture.now += FULL / 2;
        let second = fixture.add(&[]);
        fixture.plan.finish(second, fixture.now);
        fixture.expire(first)
    });
    assert_eq!(cuts.iter().position(|&is_cut| is_cut), Some(15));
}

#[test]
fn a_task_that_never_comes_holds_up_no_other() {
    let mut fixture = Fixture::late();
    fixture.add(&[on(8, OUT)]);
    fixture.now += FULL;
    fixture.add(&[on(8, OUT)]);
    assert_eq!(fixture.landed_by(TASKWAIT), [2]);
}

#[test]
fn sixteen_seeds_try_each_task_both_early_and_late() {
    let mut fates = [[false; 2]; 100];
    for seed in 2..16 {
        let mut fixture = Fixture::random(seed);
        for fate in &mut fates {
            let ticket = fixture.add(&[]);
            fate[usize::from(fixture.plan.is_urgent(ticket))] = true;
        }
    }
    assert_eq!(fates, [[true; 2]; 100]);
}

#[test]
fn a_barrier_inside_a_task_that_is_waited_for_lands_its_work() {
    let mut fixture = Fixture::late();
    fixture.add_at(WORKER, &[]);
    fixture.host().begin(WORKER.thread, Activity::Waiting(Wait::Barrier { level: 1 }));
    assert_eq!(fixture.landed_by(TASKWAIT), [1]);
}
