//! The passes give back what the source said. A miss would still be right, only slow, so it takes a test to notice.

#[expect(dead_code, reason = "it is shared")]
#[path = "../../../amd-common/tests/support/toolchain.rs"]
mod toolchain;

use amd_common::code_object::CodeObject;
use wave_ir::address::Address;
use wave_ir::strides::Strides;
use wave_ir::{Alu, AtomicOp, Function, Op, Space, Terminator, passes};
use wave_lift::Source;

const SOURCE: &str = r#"
#define KERNEL extern "C" __attribute__((global)) void
#define X int(__builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() + __builtin_amdgcn_workitem_id_x())
#define Y int(__builtin_amdgcn_workgroup_id_y() * __builtin_amdgcn_workgroup_size_y() + __builtin_amdgcn_workitem_id_y())

KERNEL guarded(int n, const float* a, double* b) { if (X < n) b[X] += a[X]; }
KERNEL strided(long n, long step, const float* a, float* b) { for (long i = X; i < n; i += step) b[i] = a[i + 1]; }
KERNEL rows(int w, const float* a, float* b) { int i = Y * w + X; if (X & 1) b[i] = a[i - w]; else b[i + w] = a[i]; }
KERNEL tile(const float* a, float* b) {
  __attribute__((shared)) float s[16][17];
  int x = __builtin_amdgcn_workitem_id_x(), y = __builtin_amdgcn_workitem_id_y();
  s[y][x] = a[X];
  __builtin_amdgcn_s_barrier();
  b[X] = s[x][y];
}
KERNEL escapes(int limit, float* a) {
  float z = a[X];
  for (int i = 0; i < limit && z < 4; i++) z = z * z + 1;
  a[X] = z;
}
KERNEL forks(float* a, const int* b) {
  float z = a[X];
  if (z < 0) { for (int i = 0; i < 20; i++) z = z * z + b[X + i]; } else { z = __builtin_sqrtf(z); }
  a[X] = z;
}
KERNEL votes(float* a) { if (__builtin_amdgcn_uicmp(a[X] < 0, 0, 33)) a[X] = 1; }
KERNEL lanes(unsigned long* a) { unsigned long all; asm volatile("s_mov_b64 %0, exec" : "=s"(all)); a[X] = all; }
KERNEL divides(float* a, double* b) { a[X] = a[0] / a[X]; b[X] = 3 / b[X]; }
KERNEL sums(float* total, const float* a) { __atomic_fetch_add(total, a[X], __ATOMIC_RELAXED); }
__attribute__((device, noinline)) float twice(const float* a) { return 2 * *a; }
KERNEL calls(float* a) { a[X] = twice(a + X) + twice(a); }
"#;

/// Calls `check` with a way to get each kernel's optimised IR, for each target.
fn for_each_target(check: impl Fn(&dyn Fn(&str) -> Function)) {
    for target in ["gfx90a", "gfx1030"] {
        let code = CodeObject::parse(toolchain::clang(SOURCE, target, 5)).unwrap();
        let mut image = vec![0; code.image_size()];
        let function_pointers = &code.load_into(&mut image, 0).unwrap();
        check(&|name| {
            let (descriptor, _) = code.descriptor(&code.kernel(name).unwrap().unwrap()).unwrap();
            let source = Source::new(&code, &image, function_pointers, name, descriptor);
            passes::optimise(wave_lift::lift(&source).unwrap().function)
        });
    }
}

fn count(function: &Function, test: impl Fn(Op) -> bool) -> usize {
    function.values().filter(|&value| test(function[value].op)).count()
}

#[test]
fn every_ordinary_access_has_a_known_stride() {
    let expected: [(&str, &[i64]); 4] =
        [("guarded", &[4, 8]), ("strided", &[4]), ("tile", &[4, 68]), ("calls", &[0, 4])];
    for_each_target(|lifted| {
        for (name, expected) in expected {
            let function = passes::specialise(&lifted(name), [16, 16, 1]);
            let strides = Strides::new(&function, 16);
            let is_shared = |&value: &_| {
                function[value].op.access().is_some_and(|access| access.space != Space::Private)
            };
            let stride = |access| {
                let terms = Address::of(&function, function[access].args[1]).terms;
                let strides = terms.iter().map(|term| Some(strides.of(term.value)? * term.scale));
                strides
                    .sum::<Option<i64>>()
                    .unwrap_or_else(|| panic!("{name}: {access} in\n{function}"))
            };
            let mut found: Vec<_> = function
                .values()
                .filter(is_shared)
                .map(stride)
                .filter(|&stride| stride != 0 || name == "calls")
                .collect();
            found.sort_unstable();
            found.dedup();
            assert_eq!(found, expected, "{name}:\n{function}");
        }
    });
}

#[test]
fn control_flow_of_single_lanes_takes_no_vote() {
    for_each_target(|lifted| {
        for name in ["guarded", "strided", "rows", "escapes", "forks"] {
            let function = lifted(name);
            assert_eq!(
                count(&function, |op| matches!(op, Op::Any | Op::Ballot)),
                0,
                "{name}:\n{function}"
            );
        }
    });
}

#[test]
fn a_vote_in_the_source_stays_one() {
    for_each_target(|lifted| {
        let function = lifted("votes");
        assert_eq!(count(&function, |op| op == Op::Any), 1, "{function}");
        assert!(!function.blocks().any(|block| function.is_divergent(block)), "{function}");
    });
}

#[test]
fn a_division_is_one_operation() {
    for_each_target(|lifted| {
        let function = lifted("divides");
        assert_eq!(
            [Alu::FDiv, Alu::Fma].map(|op| count(&function, |other| other == op.into())),
            [2, 0],
            "{function}"
        );
    });
}

#[test]
fn a_float_atomic_add_is_one_operation() {
    for_each_target(|lifted| {
        let function = lifted("sums");
        let atomics = [AtomicOp::FAdd, AtomicOp::CompareSwap]
            .map(|kind| count(&function, |op| matches!(op, Op::Atomic(op, _) if op == kind)));
        assert_eq!(atomics, [1, 0], "{function}");
    });
}

#[test]
fn direct_calls_leave_no_dispatch() {
    for_each_target(|lifted| {
        let function = lifted("calls");
        assert!(
            !function
                .blocks()
                .any(|block| matches!(function.terminator(block), Terminator::Switch(..))),
            "{function}"
        );
    });
}

#[test]
fn all_64_bits_of_exec_are_defined_in_either_wave_size() {
    for_each_target(|lifted| {
        let function = lifted("lanes");
        let store =
            function.values().find(|&value| matches!(function[value].op, Op::Store(_))).unwrap();
        assert_eq!(
            function[function[store].args[2]].ones,
            u64::MAX >> (64 - function.wave_size()),
            "{function}"
        );
        assert_eq!(count(&function, |op| op == Op::Undef), 0, "{function}");
    });
}
