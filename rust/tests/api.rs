//! The crate against the library, on the CPU device.

use gpulink::device::{Device, Launch};
use gpulink::{offload, ErrorKind, Image, Input, Linker, Options, Parameter, Severity};

const COUNTER: &str = ".version 8.0\n.target sm_80\n.address_size 64
.visible .global .u32 launches;
.entry add(.param .u64 total, .param .u32 step) {
    .reg .b32 %step;
    .reg .b64 %total;
    ld.param.u64 %total, [total];
    ld.param.u32 %step, [step];
    red.add.u32 [%total], %step;
    red.global.add.u32 [launches], 1;
}
.entry stop() { trap; }";

fn counter() -> [Input<'static>; 1] {
    [Input::bytes("counter.ptx", COUNTER)]
}

fn options() -> Options {
    Options::new().without_cache()
}

#[test]
fn an_object_names_its_own_target() -> gpulink::Result<()> {
    let object = gpulink::link(&counter(), "gfx942", &options().set("emit", "object").kernel("add"))?;
    let hsaco = Image::open(gpulink::link(&[Input::from(&object)], None, &options())?.bytes())?;
    let kernel = hsaco.kernels().next().unwrap();
    assert_eq!(kernel.parameters, [Parameter { offset: 0, size: 8 }, Parameter { offset: 8, size: 4 }]);
    assert!(kernel.registers.is_some() && kernel.required_block.is_none());
    assert!(offload::disassemble(Input::from(&hsaco), &options())?.contains("s_endpgm"));
    Ok(())
}

#[test]
fn a_success_keeps_its_warnings() -> gpulink::Result<()> {
    let hsaco = gpulink::link(&counter(), "gfx1100", &options())?;
    let again = gpulink::link(&[Input::from(&hsaco)], "gfx1100", &options().max_registers(32))?;
    assert_eq!(again.diagnostics()[0].severity, Severity::Warning);
    Ok(())
}

#[test]
fn bad_arguments_are_errors() {
    let kind = |inputs: &[Input], target: &str, options| gpulink::link(inputs, target, &options).unwrap_err().kind();
    assert_eq!(kind(&counter(), "sm\0", options()), ErrorKind::Usage);
    assert_eq!(kind(&counter(), "cpu", options().set("speed", "high")), ErrorKind::Usage);
    assert_eq!(kind(&[], "cpu", options()), ErrorKind::Usage);
    assert_eq!(kind(&[Input::bytes("empty", b"")], "cpu", options()), ErrorKind::Format);
    assert_eq!(kind(&[Input::file("/nowhere.ptx")], "cpu", options()), ErrorKind::File);
    assert_eq!(kind(&counter(), "cpu", options().kernel("absent")), ErrorKind::NotFound);
}

#[test]
fn a_supervisor_outlives_its_linker() -> gpulink::Result<()> {
    let mut linker = Linker::new("cpu", &options())?;
    linker.add(counter()[0])?;
    assert!(linker.check()?.is_empty());
    let supervisor = linker.supervisor();
    std::thread::spawn(move || linker.link()).join().unwrap()?;
    let progress = supervisor.progress();
    assert!(progress.done > 0 && progress.done == progress.total);
    Ok(())
}

#[test]
fn threads_share_a_kernel_on_streams_of_their_own() -> gpulink::Result<()> {
    let device = Device::open("cpu", &Options::new())?;
    assert_eq!(device.info().kind, "cpu");
    let mut module = device.load(&counter(), &options())?;
    assert_eq!(Vec::from_iter(module.kernel_names()), ["add", "stop"]);
    let (kernel, total) = (module.kernel("add")?, device.zeros::<u32>(1)?);
    let add = |step: u32| {
        let stream = device.stream()?;
        let start = stream.record()?;
        // SAFETY: the kernel updates its one element atomically.
        unsafe { kernel.launch(&Launch::new((2, 3), 32).on(&stream), &[&total, &step])? };
        stream.record()?.since(&start)?;
        stream.wait()?;
        stream.is_idle()
    };
    std::thread::scope(|scope| {
        for thread in [scope.spawn(|| add(1)), scope.spawn(|| add(10))] {
            assert!(thread.join().unwrap().unwrap());
        }
    });
    assert_eq!(total.to_vec()?, [11 * 192]);
    assert_eq!(module.variable::<u32>("launches")?.to_vec()?, [2 * 192]);
    assert!(module.variable::<u64>("launches").is_err());
    Ok(())
}

#[test]
fn sizes_are_checked() -> gpulink::Result<()> {
    let device = Device::open("cpu", &Options::new())?;
    let module = device.load(&counter(), &options())?;
    let (kernel, mut total) = (module.kernel("add")?, device.upload(&[5u32])?);
    // SAFETY: neither launch runs a thread.
    unsafe {
        let error = kernel.launch(&Launch::new(1, 1), &[&total, &1u64]).unwrap_err();
        assert_eq!(error.to_string(), "error: 'add' takes arguments of [8, 4] bytes, not of [8, 8]");
        kernel.launch(&Launch::new(0, 1), &[&total, &1u32])?;
    }
    assert_eq!(total.to_vec()?, [5]);
    assert!(total.write(&[1, 2]).is_err());
    assert!(device.zeros::<u64>(0)?.to_vec()?.is_empty());
    assert_eq!(device.zeros::<u64>(usize::MAX).err().unwrap().kind(), ErrorKind::OutOfMemory);
    Ok(())
}

#[test]
fn a_fault_comes_with_the_next_wait() -> gpulink::Result<()> {
    let device = Device::open("cpu", &Options::new())?;
    let module = device.load(&counter(), &options())?;
    // SAFETY: the kernel accesses nothing.
    unsafe { module.kernel("stop")?.launch(&Launch::new(1, 1), &[])? };
    assert_eq!(device.wait().unwrap_err().kind(), ErrorKind::Trap);
    Ok(())
}
