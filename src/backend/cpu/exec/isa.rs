//! Compiles each instruction for the vector units that the processor turns out to have.

/// The body of an instruction that takes `Args`. Implementations are `#[inline(always)]`, so that they
/// are compiled anew inside each of [`select`]'s wrappers.
pub(super) trait Routine<State, Args, Output = ()> {
    fn run(state: &State, args: &Args) -> Output;
}

/// The fastest build of `R` that this processor can run.
pub(super) fn select<State, Args, Output, R: Routine<State, Args, Output>>()
-> Compiled<State, Args, Output> {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
        fn with_avx2<State, Args, Output, R: Routine<State, Args, Output>>(
            state: &State,
            args: &Args,
        ) -> Output {
            R::run(state, args)
        }

        use std::arch::is_x86_feature_detected as has;
        let has_bit_instructions = has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt");
        if has!("avx2") && has!("fma") && has_bit_instructions {
            return Compiled(with_avx2::<State, Args, Output, R>);
        }
    }
    Compiled::portable(R::run)
}

pub(super) struct Compiled<State, Args, Output = ()>(unsafe fn(&State, &Args) -> Output);

impl<State, Args, Output> Compiled<State, Args, Output> {
    /// For what vector instructions would not speed up.
    pub fn portable(function: fn(&State, &Args) -> Output) -> Self {
        Self(function)
    }

    #[inline(always)]
    pub fn run(&self, state: &State, args: &Args) -> Output {
        // SAFETY: `select` found the features that the function was compiled for.
        unsafe { self.0(state, args) }
    }
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub(super) fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
