//! Injected failures leave nothing behind.

use offsim_api::{Error, Failure, Gpu, Injection, MapType, Part, Profile, Result};

use crate::{bytes_in_use, options, start};

/// Makes three allocations, four copies, a fill and a launch.
fn work(gpu: &Gpu, host: &Part<u8>) -> Result<()> {
    let (input, output) =
        (gpu.map(host.part(..4), MapType::TO)?, gpu.map(host.part(4..), MapType::FROM)?);
    let scratch = gpu.allocate::<u8>(9)?;
    scratch.part(1..).fill(7)?;
    input.update_device()?;
    let (from, to) = (input.slice(), output.slice());
    gpu.run(move |kernel| {
        let bytes = kernel.read(from);
        kernel.write(to, &bytes);
    })?;
    assert_eq!(scratch.part(8..).to_vec()?, [7]);
    output.unmap()
}

#[test]
fn a_failure_at_any_call_is_returned_and_nothing_leaks() {
    for (failure, calls) in
        [(Failure::OutOfMemory, 3), (Failure::FailedCopy, 4), (Failure::LostDevice, 9)]
    {
        for (call, seed) in (1..=calls + 1).flat_map(|call| [(call, 0), (call, 1)]) {
            let (machine, gpu) =
                start(options(Profile::hsa()).seed(seed).inject(Injection::at(failure, call)));
            let host = machine.host(&[1, 2, 3, 4, 0, 0, 0, 0]).unwrap();
            match (work(&gpu, &host), failure) {
                (Ok(()), _) => assert_eq!(call, calls + 1),
                (Err(Error::OutOfMemory), Failure::OutOfMemory)
                | (Err(Error::CopyFailed), Failure::FailedCopy)
                | (Err(Error::Lost), Failure::LostDevice) => assert!(call <= calls),
                (Err(other), _) => panic!("{failure} {call}: {other}"),
            }
            let is_mapped = [0, 4].map(|start| gpu.is_present(host.slice().part(start..)).unwrap());
            assert_eq!((is_mapped, bytes_in_use(&machine)), ([false; 2], 0), "{failure} {call}");

            let survivor =
                if failure == Failure::LostDevice { machine.gpu(1).unwrap() } else { gpu };
            if call <= calls {
                work(&survivor, &host).unwrap();
            }
            assert_eq!(host.to_vec().unwrap(), [1, 2, 3, 4, 1, 2, 3, 4]);
        }
    }
}
