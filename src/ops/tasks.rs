//! Work for the host's cores. Boxing it keeps rayon from being compiled again for every type.

use rayon::prelude::*;

use crate::backend::host::on_all_cores;

pub(super) type Task<'a> = Box<dyn FnOnce() + Send + 'a>;

/// Runs every task, and waits for them. A task may call this itself.
pub(super) fn run_all(tasks: Vec<Task<'_>>) {
    match tasks.len() {
        0 | 1 => tasks.into_iter().for_each(|task| task()),
        _ => on_all_cores(|| tasks.into_par_iter().for_each(|task| task())),
    }
}
