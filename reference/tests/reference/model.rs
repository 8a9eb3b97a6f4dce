use offsim_reference::*;

const OFFSIM: Features = Features::all().difference(Features::PAGEABLE);
/// What OpenMP alone promises.
const OPENMP: Features = OFFSIM.difference(Features::CHOICES);

/// Each line is an operation, then `=>` and its answer unless that is `done`. `undefined` and `open`
/// stand for the two ways to be skipped.
#[track_caller]
fn assert_script(features: Features, script: &str) {
    let mut model =
        Model::new(Traits { devices: 2, features, peers: PeerAccess::OnRequest }, Setup::default());
    for line in script.lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (op, wanted) = line.split_once(" => ").unwrap_or((line, "done"));
        let found = match model.step(&op.parse().unwrap()) {
            Ok(expected) => expected.answer.to_string(),
            Err(Skip::Undefined(_)) => "undefined".into(),
            Err(Skip::Lacks(features)) if features == Features::CHOICES => "open".into(),
            Err(skip) => skip.to_string(),
        };
        assert_eq!(found, wanted, "{op}");
    }
}

#[test]
fn a_fill_stores_the_low_byte_and_fresh_bytes_are_unknown() {
    assert_script(
        OPENMP,
        "
        alloc b0 8 device d0
        fill d0:b0[1:2] 0x1a5
        fill d0:b0[3:0] 1
        words d0:b0[4:4] 0x11223344
        read b0[0:8] => bytes ??a5a5??44332211
        words d0:b0[2:4] 1 => undefined
        probe d0 b0[0:2] -> b0[0] add 1
        read b0[0:3] => bytes ??a6a5",
    );
}

#[test]
fn a_rectangle_is_its_rows() {
    assert_script(
        OFFSIM,
        "
        alloc b0 12 pageable
        alloc b1 6 device d0
        write b0[0:12] 0
        rect host:b0[0] -> d0:b1[0] element 1 volume 2,2 from 1,2 of 3,4 to 0,1 of 2,3
        read b1[0:6] => bytes ??0607??0a0b
        rect host:b0[0] -> d0:b1[0] element 1 volume 1,2 from 0,3 of 3,4 to 0,0 of 2,3 => refused
        copy host:b0[0:4] -> host:b0[3] => undefined",
    );
}

#[test]
fn data_moves_only_for_the_first_and_last_reference_or_always() {
    assert_script(
        OPENMP,
        "
        alloc b0 2 pageable
        write b0[0:2] 0x10
        enter d0 to(b0[0:2])
        write b0[0:2] 0x20
        enter d0 to(b0[0:2])
        read b0[0:2]@d0 => bytes 1011
        enter d0 always,to(b0[1:1])
        read b0[0:2]@d0 => bytes 1021
        mappings d0 => table b0[0:2]=3
        exit d0 from(b0[0:2])
        read b0[0:2] => bytes 2021
        enter d0 hold,alloc(b0[0:2])
        exit d0 delete(b0[0:2])
        present d0 b0[1] => yes
        present d1 b0[1] => no
        exit d0 hold,from(b0[0:2])
        read b0[0:2] => bytes 1021
        allocations => count 0",
    );
}

#[test]
fn copies_leave_an_attached_pointer_alone_on_both_sides() {
    assert_script(
        OPENMP,
        "
        alloc b0 8 pageable
        alloc b1 8 pageable
        point b0[0] -> b1[1]
        enter d0 to(b0[0:8])
        follow b0[0]@d0 from b1[0] => offset 1
        enter d0 alloc(b1[4:4]) attach(b0[0] -> b1[4])
        update d0 to(b0[0:8])
        follow b0[0]@d0 from b1[4]@d0 => offset -3
        write b0[0:1]@d0 0 => undefined
        exit d0 from(b0[0:8])
        follow b0[0] from b1[0] => offset 1",
    );
}

#[test]
fn what_is_erroneous_is_open_to_openmp_and_refused_by_offsim() {
    for (features, verdict) in [(OPENMP, "open"), (OFFSIM, "refused")] {
        assert_script(
            features,
            &format!(
                "
            alloc b0 8 pageable
            alloc b1 4 device d0
            enter d0 alloc(b0[0:2])
            enter d0 alloc(b0[4:2]) alloc(b0[1:2]) => {verdict}
            enter d0 alloc(b0[0:2]) present,alloc(b0[6:1]) => {verdict}
            fill d0:b1[2:3] 0 => {verdict}
            fill d1:b1[0:1] 0 => {verdict}
            free b1 device d1 => {verdict}
            mappings d0 => table b0[0:2]=1
            read b1[0:4] => bytes ????????"
            ),
        );
    }
}

#[test]
fn an_association_has_an_infinite_count_and_may_spoil_its_storage() {
    for (features, left) in [(OPENMP, "??"), (OFFSIM, "07")] {
        assert_script(
            features,
            &format!(
                "
            alloc b0 1 pageable
            alloc b1 2 device d0
            write b0[0:1] 7
            associate d0 b0[0:1] -> b1[1]
            associate d0 b0[0:1] -> b1[1]
            associate d0 b0[0:1] -> b1[0] => refused
            enter d0 to(b0[0:1])
            read b0[0:1]@d0 => bytes ??
            update d0 to(b0[0:1])
            exit d0 delete(b0[0:1])
            mappings d0 => table b0[0:1]=inf
            free b1 device d0 => undefined
            disassociate d0 b0[0]
            read b1[1:1] => bytes {left}"
            ),
        );
    }
}

#[test]
fn reach_follows_pools_and_grants_and_not_presence() {
    assert_script(
        OFFSIM,
        "
        alloc b0 4 pageable
        alloc b1 4 device d0
        alloc b2 4 pinned d0
        enter d0 alloc(b0[0:4])
        accessible d0:b0[0:4] => no
        accessible d0:b0[0:4]@d0 => yes
        accessible d0:b1[1:4] => no
        accessible host:b1[0:1] => no
        accessible d1:b2[0:4] => yes
        grant b1 d1
        accessible d1:b1[0:4] => yes
        grant b1
        probe d1 b1[0:1] -> b1[0] => undefined
        stray d1 b1[0] => fault
        allocations => undefined",
    );
    assert_script(
        Features::all(),
        "alloc b0 4 pageable\naccessible d0:b0[0:4] => yes\naccessible d0:b0[1:4] => undefined",
    );
}

#[test]
fn only_work_that_nothing_orders_is_a_race() {
    assert_script(
        OPENMP,
        "
        alloc b0 4 pinned d0
        stream s0 d0
        stream s1 d1
        fill d0:b0[0:2] 1 in s0
        record e0 in s0
        fill d0:b0[2:1] 2 in s0
        read b0[3:1] => bytes ??
        read b0[0:1] => undefined
        fill d1:b0[1:1] 3 in s1 => undefined
        await e0 in s1
        fill d1:b0[1:1] 3 in s1
        fill d1:b0[2:1] 3 in s1 => undefined
        wait s1
        read b0[0:2] => bytes 0103
        free b0 pinned d0 => undefined
        wait s0
        free b0 pinned d0",
    );
}
