//! The Rust API, as far as it goes without a compiled kernel. The behaviour suite has the rest.

use std::sync::{Arc, Mutex, mpsc};

use hip_api::{
    BackendKind, Buffer, CaptureMode, Error, Event, Graph, GraphError, MemoryError, Module, NodeId,
    Operation, Result, Runtime, Settings, StreamKind,
};

fn runtime(devices: usize) -> Runtime {
    Runtime::new(Settings { devices, cache_dir: None, ..Settings::default() }).unwrap()
}

#[test]
fn objects_outlive_their_runtime() -> Result {
    let device = runtime(1).device(0)?.clone();
    let (buffer, stream) = (Buffer::from_slice(&device, &[1.5f64, 2.5])?, device.null_stream());
    drop(device);
    assert_eq!(buffer.to_vec(&stream)?, [1.5, 2.5]);
    Ok(())
}

#[test]
fn buffers_check_lengths_and_devices_and_free_their_memory() -> Result {
    let runtime = runtime(2);
    let (device, other) = (runtime.device(0)?, runtime.device(1)?);
    let buffer = Buffer::<u16>::zeroed(device, 3)?;
    let mismatch = MemoryError::LengthMismatch { to: 3, from: 1 };
    assert_eq!(buffer.write(&[1], &device.null_stream()), Err(mismatch.into()));
    assert_eq!(buffer.to_vec(&other.null_stream()), Err(Error::WrongDevice("stream")));
    assert_eq!(Buffer::<u16>::zeroed(device, 0)?.to_vec(&device.null_stream())?, []);
    assert!(Buffer::<u16>::zeroed(device, usize::MAX).is_err());

    let address = buffer.address();
    assert_eq!(runtime.find_allocation(address + 5).map(|found| found.size), Some(6));
    drop(buffer);
    assert_eq!(runtime.find_allocation(address), None);
    Ok(())
}

#[test]
fn a_stream_survives_a_callback_that_panics() -> Result {
    let runtime = runtime(1);
    let stream = runtime.device(0)?.create_stream(StreamKind::NonBlocking)?;
    let (release, released) = mpsc::channel();
    stream.call(move |_| {
        released.recv().unwrap();
        std::panic::resume_unwind(Box::new(()))
    })?;
    let event = Event::new(stream.device(), false);
    stream.record(&event)?;
    assert!(!event.is_done()?);
    release.send(()).unwrap();
    event.synchronize()
}

#[test]
fn graphs_run_in_dependency_order() -> Result {
    let log = Arc::new(Mutex::new(Vec::new()));
    let note = |letter| {
        let log = log.clone();
        Operation::host(move || log.lock().unwrap().push(letter))
    };
    let mut graph = Graph::default();
    let b = graph.add(note('b'), &[])?;
    let c = graph.add(note('c'), &[b])?;
    let a = graph.add(note('a'), &[])?;
    graph.add_edges(&[(a, b)])?;
    assert_eq!(graph.add_edges(&[(c, a), (a, b)]), Err(GraphError::RepeatedEdge.into()));
    assert_eq!(graph.add(note('d'), &[NodeId(3)]), Err(GraphError::NoSuchNode(3).into()));

    let stream = runtime(1).device(0)?.create_stream(StreamKind::Blocking)?;
    stream.begin_capture(CaptureMode::OneThread)?;
    // SAFETY: neither graph touches device memory.
    unsafe {
        stream.launch_graph(&graph.instantiate()?)?;
        stream.enqueue(note('d'))?;
        stream.launch_graph(&stream.end_capture()?.instantiate()?)?;
    }
    stream.synchronize()?;
    assert_eq!(*log.lock().unwrap(), ['a', 'b', 'c', 'd']);
    Ok(())
}

#[test]
fn errors_are_sentences() {
    let absent = Runtime::new(Settings { backend: Some(BackendKind::Roc), ..Settings::default() });
    assert!(absent.err().unwrap().to_string().starts_with("the roc backend is not available: "));

    let setting = Settings::default().with(|s| (s.option == "devices").then(|| "0".into()));
    let expected =
        "`0` is not valid for --devices (ANYHIP_DEVICES): expected a number from 1 to 64";
    assert_eq!(setting.unwrap_err().to_string(), expected);

    let garbage = Module::load(runtime(1).device(0).unwrap(), *b"not a code object").err().unwrap();
    assert!(garbage.to_string().contains("neither an AMD GPU code object nor an offload bundle"));
}
