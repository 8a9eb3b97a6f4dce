//! OpenMP's mapping rules.

use offsim_api::{Error, Gpu, MapType, Mapped, Profile, Result};

use crate::{bytes_in_use, cuda, options, start};

const BOTH_WAYS: MapType = MapType::TO.union(MapType::FROM);

fn add_one(gpu: &Gpu, mapped: &Mapped<i32>) -> Result<()> {
    let slice = mapped.slice();
    gpu.run(move |kernel| {
        let sums: Vec<_> = kernel.read(slice).iter().map(|value| value + 1).collect();
        kernel.write(slice, &sums);
    })
}

#[test]
fn data_moves_with_the_first_and_last_reference_and_at_updates() -> Result<()> {
    let (machine, gpu) = cuda();
    let host = machine.host(&[10, 20, 30])?;
    let (outer, inner) = (gpu.map(&host, BOTH_WAYS)?, gpu.map(host.part(1..), BOTH_WAYS)?);
    add_one(&gpu, &inner).and(inner.unmap())?;
    assert_eq!((host.to_vec()?, gpu.is_present(host.slice())?), (vec![10, 20, 30], true));
    outer.update_host()?;
    assert_eq!(host.to_vec()?, [10, 21, 31]);
    host.write(&[1, 2, 3]).and(outer.update_device()).and(add_one(&gpu, &outer))?;
    drop(outer);
    assert_eq!(
        (host.to_vec()?, gpu.is_present(host.slice())?, bytes_in_use(&machine)),
        (vec![2, 3, 4], false, 0)
    );
    Ok(())
}

#[test]
fn a_map_that_breaks_a_rule_is_an_error() -> Result<()> {
    let (machine, gpu) = cuda();
    let host = machine.host(&[0; 4])?;
    assert!(matches!(gpu.map(&host, MapType::PRESENT), Err(Error::Runtime(_))));
    let _first_half = gpu.map(host.part(..2), MapType::TO)?;
    assert!(matches!(gpu.map(&host, MapType::TO), Err(Error::Runtime(_))));
    Ok(())
}

#[test]
fn under_unified_shared_memory_only_close_copies() -> Result<()> {
    for (map_type, early, copies) in [(BOTH_WAYS, 1, 0), (BOTH_WAYS | MapType::CLOSE, 0, 2)] {
        let (machine, gpu) = start(options(Profile::hsa()).unified_shared_memory());
        let host = machine.host(&[0])?;
        let mapped = gpu.map(&host, map_type)?;
        add_one(&gpu, &mapped)?;
        assert_eq!(host.to_vec()?, [early]);
        mapped.unmap()?;
        assert_eq!((host.to_vec()?, machine.history()?.len()), (vec![1], 1 + copies));
    }
    Ok(())
}
