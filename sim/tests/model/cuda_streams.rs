//! CUDA's rules for streams, events, host functions and errors.

use std::sync::mpsc::channel;

use offsim_runtime::DeviceAddr;
use offsim_sim::cuda::{Code, Cuda, Stream, StreamFlags};
use offsim_sim::{Profile, Slice};

use crate::{code, cuda, cuda_with, options, peek, pinned, word};

fn independent(cuda: &Cuda) -> Stream {
    cuda.stream_create(StreamFlags::NonBlocking).unwrap()
}

/// Queues the store of 1 to a new word.
fn set_flag(cuda: &Cuda, stream: Stream) -> DeviceAddr {
    let flag = pinned(cuda, 0);
    cuda.memset_async(flag, 1u32, 1, stream).unwrap();
    flag
}

/// Whether work on `second` waits for earlier work on `first`.
fn is_ordered(cuda: &Cuda, first: Stream, second: Stream) -> bool {
    let (flag, seen) = (set_flag(cuda, first), pinned(cuda, 9));
    let look = move |kernel: &mut offsim_sim::Kernel| {
        let value = kernel.get(word(flag), 0);
        kernel.set(word(seen), 0, value);
    };
    cuda.launch(second, look).unwrap();
    cuda.synchronize().unwrap();
    peek(cuda.platform(), seen) == 1
}

#[test]
fn a_stream_is_ordered_in_itself_under_every_schedule() {
    for seed in 0..16 {
        let cuda = cuda_with(options(Profile::cuda()).seed(seed));
        let stream = independent(&cuda);
        assert!(is_ordered(&cuda, stream, stream));
    }
}

#[test]
fn only_the_legacy_stream_orders_blocking_streams() {
    let cuda = cuda();
    let [blocking, other] = [(); 2].map(|()| cuda.stream_create(StreamFlags::Blocking).unwrap());
    for (a, b, expected) in [
        (Stream::LEGACY, blocking, true),
        (Stream::LEGACY, Stream::PER_THREAD, true),
        (Stream::LEGACY, independent(&cuda), false),
        (blocking, other, false),
        (blocking, Stream::PER_THREAD, false),
    ] {
        assert_eq!(
            [is_ordered(&cuda, a, b), is_ordered(&cuda, b, a)],
            [expected; 2],
            "{a:?} {b:?}"
        );
    }
    let flag = set_flag(&cuda, blocking);
    cuda.stream_synchronize(Stream::LEGACY).unwrap();
    assert_eq!(peek(cuda.platform(), flag), 1);
}

#[test]
fn each_thread_and_context_has_its_own_default_streams() {
    let cuda = cuda();
    let flag = set_flag(&cuda, Stream::PER_THREAD);
    std::thread::scope(|scope| {
        _ = scope.spawn(|| cuda.stream_synchronize(Stream::PER_THREAD).unwrap())
    });
    cuda.platform().cuda(1).unwrap().stream_synchronize(Stream::LEGACY).unwrap();
    assert_eq!(peek(cuda.platform(), flag), 0);
}

#[test]
fn an_event_that_was_never_recorded_is_complete() {
    let cuda = cuda();
    let (event, stream) = (cuda.event_create().unwrap(), independent(&cuda));
    cuda.stream_wait_event(stream, event).unwrap();
    cuda.event_query(event)
        .and(cuda.event_synchronize(event))
        .and(cuda.stream_query(stream))
        .unwrap();
}

#[test]
fn a_wait_binds_to_the_record_before_it_even_across_devices() {
    let cuda = cuda();
    let peer = cuda.platform().cuda(1).unwrap();
    let (event, producer, consumer) =
        (cuda.event_create().unwrap(), independent(&cuda), independent(&peer));
    let first = set_flag(&cuda, producer);
    cuda.event_record(event, producer).unwrap();
    assert_eq!(code(cuda.event_query(event)), Code::NotReady);
    peer.stream_wait_event(consumer, event).unwrap();
    let second = set_flag(&cuda, producer);
    cuda.event_record(event, producer).unwrap();
    cuda.event_destroy(event).unwrap();
    peer.stream_synchronize(consumer).unwrap();
    assert_eq!([first, second].map(|flag| peek(cuda.platform(), flag)), [1, 0]);
}

#[test]
fn handles_belong_to_their_context_until_destroyed() {
    let cuda = cuda();
    let peer = cuda.platform().cuda(1).unwrap();
    let (event, stream) = (cuda.event_create().unwrap(), independent(&cuda));
    assert_eq!(code(peer.event_record(event, Stream::LEGACY)), Code::InvalidHandle);
    assert_eq!(code(cuda.event_record(event, independent(&peer))), Code::InvalidHandle);
    let flag = set_flag(&cuda, stream);
    cuda.stream_destroy(stream).unwrap();
    assert_eq!(peek(cuda.platform(), flag), 0);
    assert_eq!(
        [code(cuda.stream_query(stream)), code(cuda.stream_destroy(Stream::LEGACY))],
        [Code::InvalidHandle; 2]
    );
    cuda.synchronize().unwrap();
    assert_eq!(peek(cuda.platform(), flag), 1);
}

#[test]
fn a_host_function_runs_in_stream_order_and_must_not_call_cuda() {
    let (cuda, (sender, seen)) = (cuda(), channel());
    let stream = independent(&cuda);
    let (before, after, inner) = (set_flag(&cuda, stream), pinned(&cuda, 0), cuda.clone());
    let look = move || {
        let flags = [before, after].map(|flag| peek(inner.platform(), flag));
        sender.send((flags, code(inner.mem_alloc(4)))).unwrap();
    };
    cuda.launch_host_func(stream, look).unwrap();
    cuda.memset_async(after, 1u32, 1, stream).unwrap();
    cuda.synchronize().unwrap();
    assert_eq!(seen.try_recv(), Ok(([1, 0], Code::NotPermitted)));
}

#[test]
fn a_fault_is_reported_late_and_sticks_to_its_context() {
    let (cuda, (sender, called)) = (cuda(), channel());
    let (stream, to_function) = (independent(&cuda), sender.clone());
    cuda.launch(stream, |kernel| kernel.set(word(DeviceAddr(0)), 0, 1)).unwrap();
    let flag = set_flag(&cuda, stream);
    cuda.launch_host_func(stream, move || to_function.send(None).unwrap()).unwrap();
    cuda.stream_add_callback(stream, move |status| sender.send(Some(code(status))).unwrap())
        .unwrap();

    assert_eq!(code(cuda.stream_synchronize(stream)), Code::IllegalAddress);
    assert_eq!(called.try_iter().collect::<Vec<_>>(), [Some(Code::IllegalAddress)]);
    assert_eq!(peek(cuda.platform(), flag), 0);
    let later = [code(cuda.mem_alloc(4)), code(cuda.synchronize()), code(cuda.mem_free_host(flag))];
    assert_eq!(later, [Code::IllegalAddress; 3]);
    cuda.platform().cuda(1).unwrap().synchronize().unwrap();
}

#[test]
fn other_errors_do_not_stick() {
    let cuda = cuda();
    assert_eq!(code(cuda.mem_alloc(usize::MAX)), Code::OutOfMemory);
    cuda.synchronize().unwrap();
}

#[test]
fn a_misaligned_access_and_a_panic_have_their_own_codes() {
    let cuda = cuda();
    let block = cuda.mem_alloc(8).unwrap();
    cuda.launch(Stream::LEGACY, move |kernel| _ = kernel.get(Slice::<u32>::new(block + 2, 1), 0))
        .unwrap();
    assert_eq!(code(cuda.synchronize()), Code::MisalignedAddress);

    let peer = cuda.platform().cuda(1).unwrap();
    peer.launch(Stream::LEGACY, |kernel| assert!(kernel.device() == 0, "not here")).unwrap();
    let error = peer.synchronize().unwrap_err();
    assert!(error.code == Code::Assert && error.to_string().ends_with("not here"), "{error}");
}

#[test]
fn a_new_thread_does_not_inherit_the_stream_of_one_that_has_ended() {
    let cuda = cuda();
    let [first, second] = [cuda.clone(), cuda.clone()];
    let flag = std::thread::spawn(move || set_flag(&first, Stream::PER_THREAD)).join().unwrap();
    std::thread::spawn(move || second.stream_synchronize(Stream::PER_THREAD))
        .join()
        .unwrap()
        .unwrap();
    assert_eq!(peek(cuda.platform(), flag), 0);
}

#[test]
fn each_event_is_waited_for_alone_until_it_is_destroyed() {
    let cuda = cuda();
    let (stream, events) = (independent(&cuda), [(); 2].map(|()| cuda.event_create().unwrap()));
    let flags =
        events.map(|event| (set_flag(&cuda, stream), cuda.event_record(event, stream).unwrap()).0);
    cuda.event_synchronize(events[0]).unwrap();
    assert_eq!(flags.map(|flag| peek(cuda.platform(), flag)), [1, 0]);
    cuda.event_destroy(events[0]).unwrap();
    assert_eq!(
        events.map(|event| code(cuda.event_query(event))),
        [Code::InvalidHandle, Code::NotReady]
    );
}

#[test]
fn a_call_with_a_bad_stream_does_nothing() {
    let cuda = cuda();
    let peer = cuda.platform().cuda(2).unwrap();
    assert_eq!(code(peer.mem_alloc_async(4, independent(&cuda))), Code::InvalidHandle);
    assert_eq!((peer.device(), cuda.platform().bytes_in_use(2)), (2, 0));
}
