//! Random keys, and the standard library's stable sort to compare with.

use std::cmp::Ordering;
use std::fmt::Debug;

use bytemuck::Pod;
use isogpu::{Device, Number};

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let bits = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        bits ^ bits >> 31
    }

    pub fn below(&mut self, end: usize) -> usize {
        (self.next() % end as u64) as usize
    }
}

pub trait Key: Number + PartialOrd + Debug {
    /// Where an order can go wrong.
    const EDGES: &[Self];

    fn of_bits(bits: u64) -> Self {
        bytemuck::pod_read_unaligned(&bits.to_le_bytes()[..size_of::<Self>()])
    }

    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }

    /// NumPy's order.
    fn compare(self, other: Self) -> Ordering {
        (self.partial_cmp(&other)).unwrap_or_else(|| self.is_nan().cmp(&other.is_nan()))
    }
}

macro_rules! keys {
    (integers $($integer:ty),*; floats $($float:ty),*) => {
        $(impl Key for $integer {
            const EDGES: &[Self] = &[0, 1, !0, !1, Self::MIN, Self::MAX, Self::MAX / 2, Self::MAX / 2 + 1, 255, 256];
        })*
        $(impl Key for $float {
            const EDGES: &[Self] = &[
                0.0, -0.0, 1.0, -1.0, Self::MIN, Self::MAX, Self::INFINITY, Self::NEG_INFINITY,
                Self::NAN, -Self::NAN, Self::from_bits(!0), Self::from_bits(Self::INFINITY.to_bits() + 1),
                Self::from_bits(1), -Self::from_bits(1), Self::MIN_POSITIVE,
            ];
        })*
    };
}
keys!(integers u32, i32, u64, i64; floats f32, f64);

/// The kinds of input that take different paths.
#[derive(Clone, Copy, Debug)]
pub enum Spread {
    Uniform,
    Edges,
    /// Some digits are constant.
    SomeBytes,
    /// Most digits are zero.
    Skewed,
    /// Long stretches of one key.
    Stretches,
    Ascending,
    Descending,
    Equal,
}

pub const SPREADS: [Spread; 8] = {
    use Spread::*;
    [
        Uniform, Edges, SomeBytes, Skewed, Stretches, Ascending, Descending, Equal,
    ]
};

pub fn keys<K: Key>(random: &mut Random, len: usize, spread: Spread) -> Vec<K> {
    let base = random.next();
    let mask = u64::from_le_bytes(random.next().to_le_bytes().map(|byte| byte % 2 * 255));
    let key = |index: usize| match spread {
        Spread::Uniform => K::of_bits(random.next()),
        Spread::Edges => K::EDGES[random.below(K::EDGES.len())],
        Spread::SomeBytes => K::of_bits(base ^ random.next() & mask),
        Spread::Skewed => K::of_bits(random.next() & random.next() & random.next() & random.next()),
        Spread::Stretches => K::of_bits(Random(base ^ (index as u64 / 3001)).next()),
        Spread::Ascending => K::of_bits(index as u64),
        Spread::Descending => K::of_bits((len - index) as u64),
        Spread::Equal => K::of_bits(base),
    };
    (0..len).map(key).collect()
}

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub rows: usize,
    pub row_len: usize,
    pub spread: Spread,
    pub descending: bool,
    pub seed: u64,
}

impl Case {
    pub fn new(rows: usize, row_len: usize, seed: u64) -> Self {
        Self {
            rows,
            row_len,
            spread: SPREADS[seed as usize % SPREADS.len()],
            descending: seed % 3 == 1,
            seed,
        }
    }

    pub fn keys<K: Key>(self) -> Vec<K> {
        keys(
            &mut Random(self.seed),
            self.rows * self.row_len,
            self.spread,
        )
    }

    /// Where each element of the sorted array comes from.
    pub fn origins<K: Key>(self, keys: &[K]) -> Vec<usize> {
        let mut origins: Vec<usize> = (0..keys.len()).collect();
        for row in origins.chunks_mut(self.row_len.max(1)) {
            row.sort_by(|&a, &b| match self.descending {
                false => keys[a].compare(keys[b]),
                true => keys[b].compare(keys[a]),
            });
        }
        origins
    }

    #[track_caller]
    pub fn assert_gathered<T: Pod + Debug>(self, found: &[T], input: &[T], origins: &[usize]) {
        assert_eq!(found.len(), origins.len());
        let differs =
            |&at: &usize| bytemuck::bytes_of(&found[at]) != bytemuck::bytes_of(&input[origins[at]]);
        if let Some(at) = (0..found.len()).find(differs) {
            let name = std::any::type_name::<T>();
            panic!(
                "{name} at {at} is {:?}, not {:?}, in {self:?}",
                found[at], input[origins[at]]
            );
        }
    }

    pub fn check_keys<K: Key>(self, gpu: &Device) {
        let keys = self.keys::<K>();
        let mut buffer = gpu.upload(&keys).unwrap();
        let sorter = gpu
            .sorter()
            .descending(self.descending)
            .row_len(self.row_len);
        sorter.sort(&mut buffer).unwrap();
        self.assert_gathered(&buffer.download().unwrap(), &keys, &self.origins(&keys));
    }

    pub fn check_pairs<K: Key, V: Key>(self, gpu: &Device) {
        let keys = self.keys::<K>();
        let values = self::keys::<V>(&mut Random(!self.seed), keys.len(), Spread::Uniform);
        let (mut key_buffer, mut value_buffer) =
            (gpu.upload(&keys).unwrap(), gpu.upload(&values).unwrap());
        let sorter = gpu
            .sorter()
            .descending(self.descending)
            .row_len(self.row_len);
        sorter
            .sort_pairs(&mut key_buffer, &mut value_buffer)
            .unwrap();
        let origins = self.origins(&keys);
        self.assert_gathered(&key_buffer.download().unwrap(), &keys, &origins);
        self.assert_gathered(&value_buffer.download().unwrap(), &values, &origins);
    }
}

macro_rules! formats {
    ($($key:ty),*) => {
        [$(Case::check_keys::<$key>, Case::check_pairs::<$key, u32>, Case::check_pairs::<$key, u64>),*]
    };
}

/// A check for each type of key, with no values and with each width of them.
pub const FORMATS: [fn(Case, &Device); 18] = formats!(u32, i32, f32, u64, i64, f64);
