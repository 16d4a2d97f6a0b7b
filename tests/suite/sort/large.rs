//! Sorts that only a real GPU ends in reasonable time.

use isogpu::{Device, Result};

use super::model::{Case, FORMATS, Random};
use crate::common::{each_device, skip};

fn each_gpu(mut body: impl FnMut(&Device)) {
    each_device(|gpu| match gpu.info().is_hardware() {
        true => body(gpu),
        false => skip(format_args!("{} is not a GPU", gpu.info().id)),
    });
}

#[test]
fn a_thousand_random_lengths() {
    each_gpu(|gpu| {
        std::thread::scope(|scope| {
            for thread in 0..8 {
                scope.spawn(move || {
                    let mut random = Random(thread);
                    for _ in 0..125 {
                        let longest = 1 << (4 + random.below(15));
                        let len = random.below(longest) + 1;
                        let rows = [1, 1, 2 + random.below(40)][random.below(3)].min(len);
                        let case = Case::new(rows, len / rows, random.next() >> 8);
                        FORMATS[random.below(FORMATS.len())](case, gpu);
                    }
                });
            }
        });
    });
}

/// The widest tiles are chosen only for inputs of many waves.
#[test]
fn enough_pairs_for_the_widest_tiles() {
    const LEN: usize = 13_000_001;
    each_gpu(|gpu| {
        let keys = Case::new(1, LEN, 0).keys::<u32>();
        let indices = gpu.argsort(&gpu.upload(&keys).unwrap()).unwrap();
        // Pairs that ascend strictly hold each index once.
        let pairs = indices
            .download()
            .unwrap()
            .into_iter()
            .map(|index| (keys[index as usize], index));
        assert!(pairs.len() == LEN && pairs.is_sorted_by(|a, b| a < b));
    });
}

/// A count that shares its word with two flags overflows here. The first and last keys differ from the rest
/// in every digit, so that no pass is skipped.
#[test]
fn more_than_two_to_the_thirty_equal_keys() {
    const LEN: usize = (1 << 30) + 70_001;
    const PIECE: usize = 1 << 24;
    const LEAST: u32 = 0x0101_0101;
    const EQUAL: u32 = 0x4040_4040;
    const GREATEST: u32 = 0x8080_8080;

    let sort = |gpu: &Device| -> Result<_> {
        let mut keys = gpu.alloc::<u32>(LEN)?;
        keys.fill(EQUAL)?;
        keys.write(0, &[GREATEST])?;
        keys.write(LEN - 1, &[LEAST])?;
        gpu.argsort(&keys)
    };
    each_gpu(|gpu| {
        if gpu
            .limits()
            .memory_bytes
            .is_none_or(|bytes| bytes < 40 << 30)
        {
            return skip(format_args!(
                "{} is not known to have 40 GiB",
                gpu.info().id
            ));
        }
        if gpu.limits().buffer_bytes < 4 * LEN as u64 {
            // No buffer holds so many, so they can only come from the host.
            let mut keys = vec![EQUAL; LEN];
            (keys[0], keys[LEN - 1]) = (GREATEST, LEAST);
            gpu.sorter().sort_slice(&mut keys).unwrap();
            assert_eq!((keys[0], keys[LEN - 1]), (LEAST, GREATEST));
            let equal = vec![EQUAL; PIECE];
            return assert!(
                keys[1..LEN - 1]
                    .chunks(PIECE)
                    .all(|piece| *piece == equal[..piece.len()])
            );
        }
        let indices = sort(gpu).unwrap();
        let mut piece = vec![0; PIECE];
        for start in (0..LEN).step_by(PIECE) {
            let piece = &mut piece[..PIECE.min(LEN - start)];
            indices.read(start, piece).unwrap();
            for (at, &index) in (start..).zip(&*piece) {
                let expected = if at == 0 || at == LEN - 1 {
                    LEN - 1 - at
                } else {
                    at
                };
                assert!(index as usize == expected, "{index} at {at}");
            }
        }
    });
}
