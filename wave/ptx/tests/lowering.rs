//! Each fast lowering is taken where it is safe, and not elsewhere.

mod support;

use wave_ptx::{Kernel, Module};

/// A kernel for 64 work-items whose one argument is `pointer`. Its `own` is a 16-byte element for each work-item.
fn module(wave_size: u32, pointer: u64, body: &str) -> Module {
    let text = format!(
        "wave {wave_size}
        entry:
          all: bool = exec
          x: b32 = local_id.x
          base: b64 = fixed.kernarg.64@0
          four: b32 = 4
          eight: b64 = 8
          offset: b32 = shl x, four
          wide: b64 = zext offset
          own: b64 = add base, wide
          upper: b64 = add own, eight
          {body}
          exit"
    );
    let kernel = Kernel::new(text.parse().unwrap());
    let module = kernel.module(&support::variant(&kernel, [64, 1, 1], &pointer.to_le_bytes()));
    support::assemble(&module.text).unwrap();
    module
}

const WIDE_STORE: &str =
    "store.global.64@0x10 all, own, wide\nstore.global.64@0x10 all, upper, base";

#[test]
fn a_store_is_as_wide_as_its_pointer_allows() {
    let stores = |pointer| {
        let text = module(32, pointer, WIDE_STORE).text;
        ["v4.b32", "b32", "u8"].map(|form| text.matches(&format!("st.global.{form}")).count())
    };
    assert_eq!(stores(0x1000), [1, 0, 0]);
    assert_eq!(stores(0x1004), [1, 4, 0]);
    assert_eq!(stores(0x1002), [1, 4, 16]);
}

#[test]
fn a_wide_wave_is_one_warp_only_if_its_lanes_meet() {
    assert_eq!(module(64, 0, WIDE_STORE).threads, 64);
    let exchange = "got: b32 = shuffle x, offset\nstore.global.32@0x10 all, own, got";
    assert_eq!(module(64, 0, exchange).threads, 32);
}

#[test]
fn lanes_wait_for_each_others_lds_stores_unless_a_barrier_does() {
    let syncs = |between: &str| {
        let body = format!(
            "store.lds.32@0x10 all, offset, x
            {between}
            got: b32 = load.lds.32@0x18 all, four
            store.global.32@0x20 all, own, got"
        );
        module(32, 0, &body).text.matches("bar.warp.sync").count()
    };
    assert_eq!([syncs(""), syncs("barrier")], [1, 0]);
}

#[test]
fn only_a_branch_with_nothing_across_lanes_needs_no_vote() {
    let votes = |value: &str| {
        let body = format!(
            "few: bool = ult x, four
            branch few, then, done
            then:
            got: b32 = {value}
            store.global.32@0x10 few, own, got
            jump done
            done:"
        );
        module(32, 0, &body).text.contains("vote.sync.any")
    };
    assert_eq!([votes("mul x, offset"), votes("shuffle x, offset")], [false, true]);
}
