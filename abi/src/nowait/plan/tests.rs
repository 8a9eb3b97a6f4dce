use super::*;

const OUT: u8 = 3;
const HOST: Origin = Origin { parent: 1, thread: 1, level: 0 };
const HELPER: libc::pthread_t = 2;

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

    fn add_at(&mut self, origin: Origin, dependences: &[Dependence]) -> Option<Ticket> {
        let ticket = self.plan.add(Submitted { origin, construct: 0, dependences }, self.now);
        self.tickets.extend(ticket);
        ticket
    }

    fn add(&mut self, dependences: &[Dependence]) -> Ticket {
        self.add_at(HOST, dependences).unwrap()
    }

    /// The numbers of the tasks that a wait lets through, in order.
    fn landed_by(&mut self, wait: Wait<'_>) -> Vec<u64> {
        self.plan.want(wait);
        let mut order = Vec::new();
        while let Some(&next) = self.tickets.iter().find(|&&it| self.plan.may_start(it, self.now)) {
            self.plan.start(next);
            assert!(!self.tickets.iter().any(|&other| self.plan.may_start(other, self.now)));
            self.plan.finish(next);
            order.push(next.number);
        }
        order
    }
}

#[test]
fn unordered_tasks_land_newest_first_and_ordered_ones_in_order() {
    let mut fixture = Fixture::late();
    for dependences in [&[on(8, OUT)][..], &[on(8, IN)], &[on(8, IN)], &[]] {
        fixture.add(dependences);
    }
    assert_eq!(fixture.landed_by(Wait::Children(HOST)), [4, 1, 3, 2]);
}

#[test]
fn a_wait_for_dependences_lands_only_those_even_through_a_host_task() {
    let mut fixture = Fixture::late();
    fixture.add(&[on(8, OUT)]);
    fixture.add(&[on(16, OUT)]);
    fixture.add(&[on(24, IN)]);
    fixture.plan.add_link(HOST.parent, &[on(8, IN), on(32, OUT)]);
    assert_eq!(fixture.landed_by(Wait::Dependences(HOST, &[on(32, IN), on(24, IN)])), [1]);
    assert_eq!(fixture.landed_by(Wait::Dependences(HOST, &[on(0, ALL_MEMORY)])), [3, 2]);
}

#[test]
fn each_wait_leaves_the_tasks_that_it_does_not_cover() {
    let mut fixture = Fixture::late();
    let inner = Origin { parent: 2, level: 1, ..HOST };
    fixture.add(&[]);
    fixture.add_at(inner, &[]);
    fixture.add_at(Origin { parent: 3, ..inner }, &[]);
    fixture.add_at(Origin { parent: 4, thread: 3, level: 1 }, &[]);
    fixture.add(&[]);
    assert_eq!(fixture.landed_by(Wait::Taskgroup(HOST, 4)), [5]);
    assert_eq!(fixture.landed_by(Wait::Children(inner)), [2]);
    assert_eq!(fixture.landed_by(Wait::Barrier(inner)), [3]);
    assert_eq!(fixture.landed_by(Wait::All), [4, 1]);
}

#[test]
fn a_task_makes_way_when_all_helpers_are_at_the_gate() {
    let mut fixture = Fixture::late();
    for _ in 0..7 {
        let ticket = fixture.add(&[]);
        assert!(fixture.plan.arrive(ticket, HELPER));
    }
    fixture.add(&[on(8, OUT)]);
    assert_eq!(fixture.landed_by(Wait::Dependences(HOST, &[on(8, IN)])), [7, 8]);
}

#[test]
fn polling_in_a_loop_costs_a_bounded_time_in_all() {
    let mut fixture = Fixture::late();
    let start = fixture.now;
    for _ in 0..1000 {
        if let Some(ticket) = fixture.add_at(HOST, &[]) {
            fixture.now = ticket.deadline;
            fixture.plan.note_expiry(ticket, fixture.now);
            fixture.plan.finish(ticket);
        }
    }
    assert!((PATIENCE..PATIENCE * 3 / 2).contains(&(fixture.now - start)));
    let elsewhere = Submitted { origin: HOST, construct: 1, dependences: &[] };
    assert_eq!(fixture.plan.add(elsewhere, fixture.now).unwrap().deadline, fixture.now + PATIENCE);
}

#[test]
fn a_task_that_never_comes_holds_up_no_other() {
    let mut fixture = Fixture::late();
    fixture.add(&[on(8, OUT)]);
    fixture.now += PATIENCE;
    fixture.add(&[on(8, OUT)]);
    assert_eq!(fixture.landed_by(Wait::All), [2]);
    assert!(!fixture.plan.is_busy(fixture.now));
}

#[test]
fn sixteen_seeds_try_each_task_both_early_and_late() {
    let mut fates = [[false; 2]; 100];
    for seed in 2..16 {
        let mut fixture = Fixture { plan: Plan::new(Schedule::Random, seed, 7), ..Fixture::late() };
        for fate in &mut fates {
            let ticket = fixture.add(&[]);
            fate[usize::from(fixture.plan.is_wanted(ticket))] = true;
        }
    }
    assert_eq!(fates, [[true; 2]; 100]);
}
