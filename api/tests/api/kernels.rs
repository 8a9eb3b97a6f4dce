//! What closure kernels are checked for.

use offsim_api::{Error, Gpu, Kernel, Problem, Result, Slice, Violation};

use crate::cuda;

fn fault_of(gpu: &Gpu, kernel: impl FnOnce(&mut Kernel) + Send + 'static) -> Violation {
    match gpu.run(kernel) {
        Err(Error::Fault(violation)) => *violation,
        other => panic!("{other:?}"),
    }
}

#[test]
fn an_overrun_of_one_element_is_reported_with_its_line() -> Result<()> {
    let (_, gpu) = cuda();
    let buffer = gpu.upload(&[0u8; 10])?;
    let part = buffer.slice().part(..5);
    let (fault, line) = (fault_of(&gpu, move |kernel| kernel.set(part, 5, 1)), line!());
    assert_eq!(fault.problem, Problem::OutOfBounds(part.span()));
    assert!(fault.to_string().contains(&format!("{}:{line}:", file!())), "{fault}");
    assert!(matches!(buffer.to_vec(), Err(Error::Fault(_))));
    Ok(())
}

#[test]
fn a_made_up_slice_is_checked_against_the_allocation() -> Result<()> {
    for len in [11, usize::MAX] {
        let (_, gpu) = cuda();
        let buffer = gpu.allocate::<u8>(10)?;
        let long = Slice::<u8>::new(buffer.slice().address(), len);
        let fault = fault_of(&gpu, move |kernel| drop(kernel.read(long)));
        assert_eq!(fault.problem, Problem::OutOfBounds(buffer.slice().span()));
    }
    Ok(())
}

#[test]
fn freed_host_and_foreign_memory_fault() -> Result<()> {
    let (machine, gpu) = cuda();
    let freed = gpu.upload(&[0])?.slice();
    assert_eq!(
        fault_of(&gpu, move |kernel| kernel.set(freed, 0, 1)).problem,
        Problem::NotAllocated
    );

    let host = machine.host(&[0])?;
    let slice = host.slice();
    assert_eq!(
        fault_of(&machine.gpu(1)?, move |kernel| kernel.set(slice, 0, 1)).problem,
        Problem::Pageable
    );
    assert_eq!(
        fault_of(&cuda().1, move |kernel| kernel.set(slice, 0, 1)).problem,
        Problem::Foreign
    );
    assert_eq!(host.to_vec()?, [0]);
    Ok(())
}

#[test]
fn a_fault_cannot_be_caught_and_a_panic_is_an_error() -> Result<()> {
    let (machine, gpu) = cuda();
    let buffer = gpu.upload(&[0])?;
    let slice = buffer.slice();
    fault_of(&gpu, move |kernel| {
        drop(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| kernel.get(slice, 1))))
    });
    let panicked = machine.gpu(1)?.run(|kernel| panic!("on {}", kernel.device()));
    assert!(matches!(panicked, Err(Error::Panic(message)) if message == "on 1"));
    Ok(())
}

#[test]
fn a_kernel_that_waits_for_the_machine_gets_an_error_and_no_hang() -> Result<()> {
    let (_, gpu) = cuda();
    let buffer = gpu.upload(&[0])?;
    let (sender, outcome) = std::sync::mpsc::channel();
    gpu.run(move |_| sender.send(buffer.to_vec().is_err()).unwrap())?;
    assert_eq!(outcome.try_recv(), Ok(true));
    Ok(())
}

#[test]
fn explore_fails_for_a_fault_that_no_call_returned() {
    let explore = |test: fn(&Gpu, offsim_api::Stream, Slice<u8>) -> Result<()>| {
        offsim_api::explore(&crate::options(offsim_api::Profile::cuda()), 0..4, |machine| {
            let (gpu, host) = (machine.gpu(0)?, machine.host(&[0])?);
            let mapped = gpu.map(&host, offsim_api::MapType::FROM)?;
            test(&gpu, gpu.stream()?, mapped.slice())
        })
    };
    let unseen = explore(|_, stream, slice| stream.launch(move |kernel| kernel.set(slice, 1, 0)));
    assert_eq!(unseen.unwrap_err().failures.len(), 4);
    explore(|gpu, _, slice| {
        fault_of(gpu, move |kernel| kernel.set(slice, 1, 0));
        Ok(())
    })
    .unwrap();
}
