//! Compiles each instruction for the vector units that the processor turns out to have.

/// The body of an instruction that takes `Args`. Implementations are `#[inline(always)]`, so that they
/// are compiled anew inside each of [`select`]'s wrappers.
pub(super) trait Routine<State, Args> {
    fn run(state: &State, args: &Args);
}

/// The fastest build of `R` that this processor can run.
pub(super) fn select<State, Args, R: Routine<State, Args>>() -> Compiled<State, Args> {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
        fn with_avx2<State, Args, R: Routine<State, Args>>(state: &State, args: &Args) {
            R::run(state, args);
        }

        use std::arch::is_x86_feature_detected as has;
        let has_bit_instructions = has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt");
        if has!("avx2") && has!("fma") && has_bit_instructions {
            return Compiled(with_avx2::<State, Args, R>);
        }
    }
    Compiled::portable(R::run)
}

pub(super) struct Compiled<State, Args>(unsafe fn(&State, &Args));

impl<State, Args> Compiled<State, Args> {
    /// For what vector instructions would not speed up.
    pub fn portable(function: fn(&State, &Args)) -> Self {
        Self(function)
    }

    #[inline(always)]
    pub fn run(&self, state: &State, args: &Args) {
        // SAFETY: `select` found the features that the function was compiled for.
        unsafe { self.0(state, args) }
    }
}
