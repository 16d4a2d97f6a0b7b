//! How many kernels an expression takes, and how much memory.

use isogpu::array::{Array, idx, keep};
use isogpu::{DType, Device, DeviceKind, Feature, Result};

use super::{affords_many_kernels, each_checked_device, ramp};
use crate::common::skip;

fn launches(gpu: &Device, work: impl FnOnce() -> Result<Array>) -> Result<u64> {
    let profiler = gpu.profiler()?;
    work()?.eval()?;
    Ok(profiler
        .finish()?
        .kernels()
        .iter()
        .map(|it| it.launches)
        .sum())
}

#[test]
fn a_chain_with_views_and_a_reduction_is_one_kernel_and_has_no_temporary() {
    each_checked_device(|gpu| {
        if !gpu.info().has(Feature::Timestamps) {
            skip("the device has no clock for the profiler");
            return Ok(());
        }
        let (a, row) = (ramp(gpu, &[300, 300])?, ramp(gpu, &[299])?);
        let chain = || {
            let turned = (&a + a.transpose())?.sqrt()?.flip(0)?;
            (turned.get(idx![.., 1..])? * &row)?
                .greater(1000)?
                .astype(DType::I32)
        };
        let before = gpu.memory().peak;
        assert_eq!(launches(gpu, || chain()?.max(keep(1)))?, 1);
        assert!(gpu.memory().peak - before < 300 * 300, "{:?}", gpu.memory());
        assert_eq!(launches(gpu, || chain()?.flatten()? + 1)?, 1);

        // A large array that is assigned from its own elements needs no copy.
        assert_eq!(
            launches(gpu, || a.assign(a.transpose()).map(|()| a.clone()))?,
            1
        );
        assert_eq!(a.get(idx![0, 1])?.to_vec::<f32>()?, [300.0]);

        // Updates of a small array are fused too.
        let x = ramp(gpu, &[100])?;
        assert_eq!(
            launches(gpu, || (0..10)
                .try_for_each(|_| x.assign(&x + 1))
                .map(|()| x.clone()))?,
            1
        );
        assert_eq!(x.get(idx![-1])?.to_vec::<f32>()?, [109.0]);
        Ok(())
    });
}

#[test]
fn other_shapes_and_scalars_compile_nothing() {
    each_checked_device(|gpu| {
        let mut built = None;
        for step in 1..20 {
            let (rows, columns) = (16 + 3 * step, 1024 + 4 * step);
            let x = ramp(gpu, &[rows, columns])?;
            let least = (x.get(idx![step % 5..])? - step)?.min(1)?.to_vec::<f32>()?;
            assert_eq!(least[0], (step % 5 * columns) as f32 - step as f32);
            let count = gpu.built_kernels().len();
            assert_eq!(*built.get_or_insert(count), count);
        }
        Ok(())
    });
}

#[test]
fn a_long_loop_keeps_flat_memory_and_few_kernels() {
    each_checked_device(|gpu| {
        let steps = if gpu.info().kind == DeviceKind::Software {
            20_000
        } else {
            1_000_000
        };
        let mut x = Array::from_slice(gpu, &[0u32, 1, 2], &[3])?;
        let mut early = None;
        for step in 0..steps {
            x = (x + step)?;
            if step == 2000 {
                early = Some((gpu.memory().peak, gpu.built_kernels().len()));
            }
        }
        assert_eq!(early, Some((gpu.memory().peak, gpu.built_kernels().len())));
        let total = (0..steps).fold(0, u32::wrapping_add);
        assert_eq!(x.to_vec::<u32>()?, [total, total + 1, total + 2]);
        Ok(())
    });
}

#[test]
fn loops_of_stencils_and_of_fresh_inputs_stay_bounded() {
    each_checked_device(|gpu| {
        if !affords_many_kernels(gpu) {
            return Ok(());
        }
        let mut host: Vec<u32> = (0..200).map(|at| at * at).collect();
        let (mut x, mut total) = (
            Array::from_slice(gpu, &host, &[200])?,
            Array::zeros(gpu, &[], DType::U32)?,
        );
        for step in 0..90u32 {
            x = (x.get(idx![1..])? * 3 + x.get(idx![..-1])?)?;
            host = host
                .windows(2)
                .map(|it| it[1].wrapping_mul(3).wrapping_add(it[0]))
                .collect();
            total = (total + Array::from_slice(gpu, &[step], &[]))?;
        }
        assert_eq!(
            (x.to_vec::<u32>()?, total.to_vec::<u32>()?),
            (host, vec![89 * 45])
        );
        assert!(
            gpu.built_kernels().len() < 12,
            "{}",
            gpu.built_kernels().len()
        );
        Ok(())
    });
}

#[test]
fn a_loop_of_coupled_variables_settles_on_a_kernel_for_each() {
    each_checked_device(|gpu| {
        if !affords_many_kernels(gpu) {
            return Ok(());
        }
        let mut host = [1u32, 2, 3];
        let [mut x, mut y, mut z] = host.map(|it| Array::from_slice(gpu, &[it], &[]).unwrap());
        for _ in 0..500 {
            (x, y, z) = (((&y - &x)? * 3)?, ((&x * &z)? + &y)?, ((&x ^ &y)? + &z)?);
            let [x, y, z] = host;
            host = [
                y.wrapping_sub(x).wrapping_mul(3),
                x.wrapping_mul(z).wrapping_add(y),
                (x ^ y).wrapping_add(z),
            ];
        }
        // The first rounds may take others than the rest.
        assert!(
            gpu.built_kernels().len() <= 2 * host.len(),
            "{:?}",
            gpu.built_kernels()
        );
        assert_eq!(Array::stack(&[x, y, z], 0)?.to_vec::<u32>()?, host);
        Ok(())
    });
}

#[test]
fn a_write_changes_no_earlier_expression() {
    each_checked_device(|gpu| {
        for len in [8, 100_000] {
            let x = ramp(gpu, &[len])?;
            let (doubled, part, view) = ((&x * 2)?, (x.get(idx![1..3])? + 1)?, x.get(idx![1..3])?);
            x.assign(x.flip(0))?;
            let copy = x.copy()?;
            x.set(idx![..;2], -1)?;
            let last = len as f32 - 1.0;
            assert_eq!(doubled.to_vec::<f32>()?[..3], [0.0, 2.0, 4.0]);
            assert_eq!(part.to_vec::<f32>()?, [2.0, 3.0]);
            assert_eq!(copy.to_vec::<f32>()?[..2], [last, last - 1.0]);
            assert_eq!(view.to_vec::<f32>()?, [last - 1.0, -1.0]);
        }
        Ok(())
    });
}

#[test]
fn threads_write_and_read_one_array() {
    each_checked_device(|gpu| {
        let x = Array::zeros(gpu, &[4, 50], DType::U8)?;
        let count = |row: usize| {
            let own = x.get(idx![row])?;
            for step in 0..50 {
                let before = (&own + 0)?;
                own.assign(&own + 1)?;
                assert_eq!(before.to_vec::<u8>()?, [step; 50]);
            }
            Result::<()>::Ok(())
        };
        std::thread::scope(|scope| {
            (0..4).for_each(|row| drop(scope.spawn(move || count(row).unwrap())))
        });
        assert_eq!(x.to_vec::<u8>()?, [50; 200]);
        Ok(())
    });
}
