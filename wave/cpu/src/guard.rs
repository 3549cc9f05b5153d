//! Leaves a running kernel at once when it faults, whether a check or the hardware found the fault.

use std::arch::naked_asm;
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::OnceLock;

use wave_ir::Trap;

use crate::arena::Arena;

/// Why a kernel was left.
#[derive(Clone, Copy)]
pub(crate) enum Stop {
    BadAddress { address: u64, pc: Option<u32> },
    Trap(Trap, u32),
}

thread_local! {
    /// The stack pointer that leads back out of [`catch`], or 0 outside it.
    static WAY_OUT: Cell<usize> = const { Cell::new(0) };
    static REASON: Cell<Option<Stop>> = const { Cell::new(None) };
}

static PREVIOUS_HANDLER: OnceLock<libc::sigaction> = OnceLock::new();

/// Saves the registers that a callee must keep, stores the stack pointer in `way_out`, and calls `body(argument)`
/// on the stack that ends at `stack`.
#[unsafe(naked)]
unsafe extern "C" fn enter(
    argument: *mut c_void,
    body: extern "C" fn(*mut c_void),
    way_out: *mut usize,
    stack: *mut u8,
) {
    naked_asm!(
        ".irp r, rbx, rbp, r12, r13, r14, r15, rax",
        "push \\r",
        ".endr",
        "mov [rdx], rsp",
        "mov rbx, rsp",
    "mov rsp, rcx",
    "call rsi",
    "mov rdi, rbx",
        "jmp {leave}",
        leave = sym leave,
    )
}

/// Returns from the [`enter`] that stored `way_out`.
#[unsafe(naked)]
unsafe extern "C" fn leave(way_out: usize) -> ! {
    naked_asm!(
        "mov rsp, rdi",
        "pop rax",
        ".irp r, r15, r14, r13, r12, rbp, rbx",
        "pop \\r",
        ".endr",
        "ret",
    )
}

/// Runs `body` until it returns, calls [`stop`], or touches an inaccessible page of the arena.
///
/// # Safety
///
/// `stack` is the aligned end of enough memory for `body`'s stack: the calling thread's own may be small.
/// Wherever `body` can be stopped, it must own nothing that needs dropping, and hold no lock.
pub(crate) unsafe fn catch<T, F: FnOnce() -> T>(stack: *mut u8, body: F) -> Result<T, Stop> {
    extern "C" fn call<T, F: FnOnce() -> T>(call: *mut c_void) {
        // SAFETY: `catch` passes a pointer to exactly this pair, which outlives the call.
        let (body, result) = unsafe { &mut *call.cast::<(Option<F>, Option<T>)>() };
        *result = body.take().map(|body| body());
    }
    let mut pair: (Option<F>, Option<T>) = (Some(body), None);
    WAY_OUT.with(|way_out| {
        // SAFETY: `enter` keeps the C calling convention however it is left.
        unsafe { enter(ptr::from_mut(&mut pair).cast(), call::<T, F>, way_out.as_ptr(), stack) };
        way_out.set(0);
    });
    pair.1.ok_or_else(|| REASON.take().expect("a body that did not return was stopped"))
}

/// Ends the [`catch`] that this thread is in.
pub(crate) fn stop(reason: Stop) -> ! {
    REASON.set(Some(reason));
    let way_out = WAY_OUT.get();
    assert_ne!(way_out, 0, "kernels run inside `catch`");
    // SAFETY: the caller of `catch` has promised that the frames in between can be forgotten.
    unsafe { leave(way_out) }
}

/// Installs the handler for `SIGSEGV`, once.
pub(crate) fn install() {
    PREVIOUS_HANDLER.get_or_init(|| {
        // SAFETY: all zeroes is a valid `sigaction`, and the handler has the signature that `SA_SIGINFO` asks for.
        unsafe {
            let (mut ours, mut previous): (libc::sigaction, libc::sigaction) =
                MaybeUninit::zeroed().assume_init();
            ours.sa_sigaction = on_segv as *const () as usize;
            ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            libc::sigaction(libc::SIGSEGV, &ours, &mut previous);
            previous
        }
    });
}

extern "C" fn on_segv(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes a valid `siginfo_t`. A positive code means a real fault, which has an address.
    let (is_fault, address) = unsafe { ((*info).si_code > 0, (*info).si_addr().addr()) };
    // The address comes first: on a thread that is not ours, the first use of a thread-local may allocate.
    if is_fault
        && Arena::existing().is_some_and(|arena| arena.reservation().contains(&address))
        && WAY_OUT.get() != 0
    {
        REASON.set(Some(Stop::BadAddress { address: address as u64, pc: None }));
        // SAFETY: the context is the interrupted thread's, which resumes from it.
        let registers = unsafe { &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs };
        registers[libc::REG_RIP as usize] = leave as *const () as i64;
        registers[libc::REG_RDI as usize] = WAY_OUT.get() as i64;
        return;
    }
    let previous = PREVIOUS_HANDLER.get().map(|action| (action.sa_sigaction, action.sa_flags));
    // SAFETY: a handler is called as its flags say that it was declared.
    unsafe {
        match previous {
            Some((libc::SIG_IGN, _)) if !is_fault => {}
            None | Some((libc::SIG_DFL | libc::SIG_IGN, _)) => {
                libc::signal(signal, libc::SIG_DFL);
                // A real fault happens again by itself.
                if !is_fault {
                    libc::raise(signal);
                }
            }
            Some((handler, flags)) if flags & libc::SA_SIGINFO != 0 => {
                std::mem::transmute::<usize, extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void)>(
                    handler,
                )(signal, info, context);
            }
            Some((handler, _)) => {
                std::mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal)
            }
        }
    }
}
