//! What the engine promises of any kernel, in both tiers: faults, progress, tiering and the cache.

mod support;

use std::sync::Mutex;

use support::allocate;
use wave_cpu::{Arena, Config, Dispatch, Engine, Fault, FaultKind, Kernel, Tier};

const TIERS: [Tier; 2] = [Tier::Interpreter, Tier::Jit];

/// A kernel in which `out` points at the work-item's own word of the first argument.
fn kernel(body: &str) -> Kernel {
    let text = format!(
        "wave 32
        entry:
          exec: bool = exec
          x: b32 = local_id.x
          group: b32 = workgroup_id.x
          size: b32 = fixed.packet.16@4
          base: b64 = fixed.kernarg.64@0
          argument: b64 = fixed.kernarg.64@8
          one: b32 = 1
          two: b32 = 2
          first: b32 = mul group, size
          item: b32 = add first, x
          bytes: b32 = shl item, two
          offset: b64 = zext bytes
          out: b64 = add base, offset
        {body}"
    );
    Kernel::from_ir("sample", text.parse().unwrap())
}

fn number_each_item() -> Kernel {
    kernel("store.global.32@0x40 exec, out, item\n exit")
}

fn engine(tier: Tier) -> Engine {
    Engine::new(Config { tier, ..Config::default() }).unwrap()
}

fn run(
    engine: &Engine,
    kernel: &Kernel,
    items: u32,
    out: *mut u32,
    argument: u64,
) -> Result<(), Fault> {
    let kernarg = [out.expose_provenance() as u64, argument].map(u64::to_le_bytes);
    let kernarg = kernarg.as_flattened();
    let dispatch = Dispatch {
        grid: [items, 1, 1],
        workgroup: [64, 1, 1],
        lds_bytes: 256,
        private_bytes: 16,
        kernarg,
    };
    // SAFETY: the kernels write only to their test's own memory, or fault.
    unsafe { engine.run(kernel, &dispatch) }
}

fn bad_address(outcome: Result<(), Fault>) -> u64 {
    match outcome.unwrap_err().kind {
        FaultKind::BadAddress { address } => address,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_partial_last_workgroup_stops_at_the_grid() {
    for tier in TIERS {
        let out = allocate::<u32>(256);
        run(&engine(tier), &number_each_item(), 170, out.as_mut_ptr(), 0).unwrap();
        assert!(out.iter().copied().eq((0..170).chain([0; 86])), "{tier}");
    }
}

#[test]
fn the_hosts_own_memory_is_out_of_reach_until_it_is_registered() {
    for tier in TIERS {
        let (engine, kernel, mut host) = (engine(tier), number_each_item(), vec![7u32; 128]);
        let (start, arena) = (host.as_mut_ptr(), Arena::global().unwrap());
        assert_eq!(bad_address(run(&engine, &kernel, 64, start, 0)), start.addr() as u64);
        assert_eq!(bad_address(run(&engine, &kernel, 64, std::ptr::null_mut(), 0)), 0);
        assert_eq!(host, [7; 128]);

        let half = start.addr()..start.addr() + 256;
        // As two devices would.
        arena.register_host(half.clone());
        arena.register_host(half.clone());
        arena.unregister_host(half.clone());
        run(&engine, &kernel, 64, start, 0).unwrap();
        assert_eq!(bad_address(run(&engine, &kernel, 128, start, 0)), half.end as u64);
        arena.unregister_host(half);
        assert!(run(&engine, &kernel, 64, start, 0).is_err());
        assert!(host.iter().copied().eq((0..64).chain([7; 64])));
    }
}

#[test]
fn running_off_an_allocation_is_a_fault_and_the_engine_goes_on() {
    for tier in TIERS {
        let (engine, kernel, out) = (engine(tier), number_each_item(), allocate::<u32>(1024));
        let fault = run(&engine, &kernel, 1088, out.as_mut_ptr(), 0).unwrap_err();
        let end = out.as_ptr_range().end.addr() as u64;
        assert!(
            matches!(fault.kind, FaultKind::BadAddress { address } if (end..end + 256).contains(&address)),
            "{fault}"
        );
        assert_eq!((&*fault.kernel, fault.workgroup), ("sample", [16, 0, 0]));
        run(&engine, &kernel, 1024, out.as_mut_ptr(), 0).unwrap();
        assert!(out.iter().copied().eq(0..1024));
    }
}

#[test]
fn lanes_that_are_off_do_not_fault() {
    let kernel = kernel(
        "limit: b32 = lo argument\n on: bool = ult item, limit\n store.global.32 on, out, one\n exit",
    );
    for tier in TIERS {
        let page = allocate::<u32>(1024);
        run(&engine(tier), &kernel, 128, page[1019..].as_mut_ptr(), 5).unwrap();
        assert_eq!(page[1018..], [0, 1, 1, 1, 1, 1]);
        run(&engine(tier), &kernel, 128, std::ptr::null_mut(), 0).unwrap();
    }
}

#[test]
fn going_past_the_stack_is_a_fault() {
    for body in ["slot: b32 = lo argument", "slot: b32 = 16"] {
        let kernel = kernel(&format!("{body}\n store.private.32@0x80 exec, slot, one\n exit"));
        for tier in TIERS {
            let fault = run(&engine(tier), &kernel, 64, std::ptr::null_mut(), 16).unwrap_err();
            let sentence = "kernel sample went past the end of its stack, to byte 16 in workgroup (0, 0, 0) at offset 0x80";
            assert_eq!(fault.to_string(), sentence);
        }
    }
}

#[test]
fn lds_out_of_range_reads_zero_and_drops_stores() {
    let kernel = kernel(
        "shift: b32 = lo argument
        own: b32 = shl x, two
        moved: b32 = add own, shift
        store.lds.32@4 exec, moved, two
        seen: b32 = load.lds.32@8 exec, moved
        store.global.32@12 exec, out, seen
        exit",
    );
    for tier in TIERS {
        let out = allocate::<u32>(64);
        for (shift, outside) in [(-12i32, 3), (1 << 20, 64), (i32::MAX - 7, 64)] {
            run(&engine(tier), &kernel, 64, out.as_mut_ptr(), shift.cast_unsigned().into())
                .unwrap();
            assert!(
                out.iter().enumerate().all(|(i, &seen)| seen == if i < outside { 0 } else { 2 }),
                "{tier} {shift}"
            );
        }
    }
}

#[test]
fn workgroups_that_wait_for_each_other_all_finish_on_one_thread() {
    let waits_for_all = kernel(
        "total: b32 = fixed.packet.32@12
        before: b32 = atomic.add.global.32@4 exec, argument, one
        jump poll
        poll:
          arrived: b32 = load.global.32.coherent@8 exec, argument
          early: bool = ult arrived, total
          again: bool = any early
          branch again, poll, done
        done:
          store.global.32@12 exec, out, arrived
          exit",
    );
    let kernel =
        Kernel::from_ir("sample", wave_ir::passes::optimise(waits_for_all.function().clone()));
    for tier in TIERS {
        let engine = Engine::new(Config { tier, threads: 1, ..Config::default() }).unwrap();
        let (out, counter) = (allocate::<u32>(64 * 200), allocate::<u32>(1));
        run(
            &engine,
            &kernel,
            64 * 200,
            out.as_mut_ptr(),
            counter.as_mut_ptr().expose_provenance() as u64,
        )
        .unwrap();
        assert!(out.iter().all(|&arrived| arrived == 64 * 200));
    }
}

#[test]
fn with_no_llvm_kernels_are_interpreted_and_the_user_is_told_once() {
    static NOTICES: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let notify = |notice: &str| NOTICES.lock().unwrap().push(notice.to_owned());
    let engine = Engine::new(Config {
        llvm: Some("no-such-libLLVM.so".into()),
        notify,
        ..Config::default()
    })
    .unwrap();
    let (out, kernels) = (allocate::<u32>(1 << 20), [number_each_item(), number_each_item()]);
    for kernel in &kernels {
        // Far more work than any compilation costs.
        (0..40).for_each(|_| run(&engine, kernel, 1 << 20, out.as_mut_ptr(), 0).unwrap());
    }
    assert!(out.iter().copied().eq(0..1 << 20));
    let notices = NOTICES.lock().unwrap();
    assert!(matches!(&notices[..], [notice] if notice.contains("install libLLVM")), "{notices:?}");
}

#[test]
fn a_warm_cache_needs_no_llvm() {
    let (dir, out) = (tempfile::tempdir().unwrap(), allocate::<u32>(64));
    let config = Config {
        tier: Tier::Jit,
        cache_dir: Some(dir.path().join("caché dir")),
        ..Config::default()
    };
    let without_llvm = || {
        Engine::new(Config { llvm: Some("no-such-libLLVM.so".into()), ..config.clone() }).unwrap()
    };
    assert!(run(&without_llvm(), &number_each_item(), 64, out.as_mut_ptr(), 0).is_err());
    run(&Engine::new(config.clone()).unwrap(), &number_each_item(), 64, out.as_mut_ptr(), 0)
        .unwrap();
    out.fill(0);
    run(&without_llvm(), &number_each_item(), 64, out.as_mut_ptr(), 0).unwrap();
    assert!(out.iter().copied().eq(0..64));
}

#[test]
fn comparing_the_tiers_leaves_each_write_done_once() {
    let kernel = kernel(
        "old: b32 = load.global.32@4 exec, out\n new: b32 = add old, one\n store.global.32@8 exec, out, new\n exit",
    );
    let out = allocate::<u32>(640);
    run(&engine(Tier::Compare), &kernel, 640, out.as_mut_ptr(), 0).unwrap();
    assert_eq!(out, [1; 640]);
}

#[test]
fn comparing_the_tiers_reports_a_difference() {
    // It breaks the promise of a divergent branch, so a slice that decides alone goes the wrong way.
    let kernel = kernel(
        "leads: bool = ult x, one\n branch leads, all, done\n all:\n store.global.32 exec, out, two\n jump done\n done:\n exit",
    );
    let out = allocate::<u32>(64);
    let config = Config {
        tier: Tier::Compare,
        vectors: Some(wave_cpu::VectorIsa::Avx2),
        ..Config::default()
    };
    let fault = run(&Engine::new(config).unwrap(), &kernel, 64, out.as_mut_ptr(), 0).unwrap_err();
    assert_eq!(
        fault.kind,
        FaultKind::TiersDisagree { address: out[16..].as_ptr().addr() as u64, values: [2, 0] }
    );
}

#[test]
fn sixteen_bytes_are_not_torn_in_a_kernel_that_polls_them() {
    let kernel = kernel(
        "eight: b64 = 8
        upper: b64 = add argument, eight
        own: b64 = zext item
        zero: b32 = 0
        rounds: b32 = 40
        jump again
        again:
          round: b32 = phi zero, next
          store.global.64@4 exec, argument, own
          store.global.64@4 exec, upper, own
          low: b64 = load.global.64.coherent@8 exec, argument
          high: b64 = load.global.64.coherent@8 exec, upper
          torn: b64 = xor low, high
          seen: b32 = lo torn
          before: b32 = atomic.or.global.32@12 exec, out, seen
          next: b32 = add round, one
          more: bool = ult next, rounds
          branch more, again, done
        done:
          exit",
    );
    let kernel = Kernel::from_ir("sample", wave_ir::passes::optimise(kernel.function().clone()));
    for tier in TIERS {
        let engine = Engine::new(Config { tier, threads: 4, ..Config::default() }).unwrap();
        let (out, cell) = (allocate::<u32>(1 << 16), allocate::<u64>(2));
        run(
            &engine,
            &kernel,
            1 << 16,
            out.as_mut_ptr(),
            cell.as_mut_ptr().expose_provenance() as u64,
        )
        .unwrap();
        assert!(out.iter().all(|&torn| torn == 0), "{tier}");
        assert_eq!(cell[0], cell[1]);
    }
}
