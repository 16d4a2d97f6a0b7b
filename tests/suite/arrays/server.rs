//! Does what a Python script asks of arrays, so that the script can do the same with NumPy.
//!
//! A request is a line of JSON: an operation's name and its arguments. The reply lists the arrays that it made, or gives
//! the error. An array's elements follow a line as raw bytes.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};

use isogpu::array::{
    Array, Axes, Index, Indexing, Operand, Scalar, Side, Slice, default_float, keep,
};
use isogpu::{Complex, DType, Device, Norm, Result};
use serde_json::{Value, json};

/// Runs `python` with the device's default float as its last argument, and fails if it does.
pub fn serve(gpu: &Device, python: &mut Command) {
    let python = python.arg(default_float(gpu).name());
    let mut child = python
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut requests = BufReader::new(child.stdout.take().unwrap());
    let mut replies = child.stdin.take().unwrap();
    let (mut arrays, mut made, mut line) = (HashMap::new(), 0u64, String::new());
    while requests.read_line(&mut line).unwrap() > 0 {
        let (name, values): (String, Vec<Value>) =
            serde_json::from_str(&std::mem::take(&mut line)).unwrap();
        let request = Request {
            arrays: &arrays,
            values: &values,
        };
        let mut bytes = Vec::new();
        let outcome = match name.as_str() {
            "free" => {
                arrays.remove(&values[0].as_u64().unwrap());
                continue;
            }
            "upload" => {
                let (shape, dtype) = (request.shape(0), request.dtype(1));
                let mut data = vec![0; shape.iter().product::<usize>() * dtype.size()];
                requests.read_exact(&mut data).unwrap();
                Array::from_bytes(gpu, &data, &shape, dtype).map(|it| vec![it])
            }
            "download" => {
                let array = request.array(0);
                bytes.resize(array.size() * array.dtype().size(), 0);
                array.read_bytes(&mut bytes).map(|()| vec![])
            }
            name => request.several(gpu, name),
        };
        let describe = |array: Array| {
            made += 1;
            let description = json!([made, array.dtype().name(), array.shape()]);
            arrays.insert(made, array);
            description
        };
        match outcome {
            Ok(results) => {
                writeln!(
                    replies,
                    "{}",
                    results.into_iter().map(describe).collect::<Value>()
                )
                .unwrap();
                replies.write_all(&bytes).unwrap();
            }
            Err(error) => writeln!(replies, "{}", json!(error)).unwrap(),
        }
    }
    assert!(
        child.wait().unwrap().success(),
        "the script's complaints are above"
    );
}

struct Request<'a> {
    arrays: &'a HashMap<u64, Array>,
    values: &'a [Value],
}

impl Request<'_> {
    fn find(&self, value: &Value) -> &Array {
        &self.arrays[&value["array"].as_u64().unwrap()]
    }

    fn array(&self, at: usize) -> &Array {
        self.find(&self.values[at])
    }

    fn parsed<T: serde::de::DeserializeOwned>(&self, at: usize) -> T {
        serde_json::from_value(self.values[at].clone()).unwrap()
    }

    fn shape(&self, at: usize) -> Vec<usize> {
        self.parsed(at)
    }

    fn dtype(&self, at: usize) -> DType {
        self.parsed::<String>(at).parse().unwrap()
    }

    /// A float comes as its bits, which JSON cannot spoil.
    fn float(&self, at: usize) -> f64 {
        f64::from_bits(self.values[at]["real"].as_u64().unwrap())
    }

    fn scalar(&self, at: usize) -> Scalar {
        match &self.values[at] {
            Value::Bool(value) => Scalar::Bool(*value),
            Value::Number(value) => Scalar::Int(value.as_i128().unwrap()),
            parts => match parts["imag"].as_u64() {
                Some(bits) => Scalar::Complex(Complex::new(self.float(at), f64::from_bits(bits))),
                None => Scalar::Float(self.float(at)),
            },
        }
    }

    fn operand(&self, at: usize) -> Operand {
        match self.values[at].get("array") {
            Some(_) => self.array(at).into(),
            None => self.scalar(at).into(),
        }
    }

    /// The axes, and then whether to keep them.
    fn axes(&self, at: usize) -> Axes {
        let axes = self
            .parsed::<Option<Vec<isize>>>(at)
            .map_or((..).into(), Axes::from);
        if self.values.get(at + 1) == Some(&json!(true)) {
            keep(axes)
        } else {
            axes
        }
    }

    fn indices(&self, at: usize) -> Vec<Index> {
        let index = |value: &Value| match value {
            Value::Null => Index::NewAxis,
            Value::String(_) => Index::Ellipsis,
            Value::Number(at) => Index::At(at.as_i64().unwrap() as isize),
            Value::Array(parts) => {
                let part = |at: usize| parts[at].as_i64().map(|it| it as isize);
                Slice::new(part(0), part(1), part(2).unwrap_or(1)).into()
            }
            array => self.find(array).into(),
        };
        self.values[at]
            .as_array()
            .unwrap()
            .iter()
            .map(index)
            .collect()
    }

    /// The operations that do not make just one array of an array.
    fn several(&self, gpu: &Device, name: &str) -> Result<Vec<Array>> {
        let listed = || -> Vec<_> {
            self.values[0]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| self.find(it))
                .collect()
        };
        Ok(match name {
            "full" => vec![Array::full(
                gpu,
                &self.shape(0),
                self.scalar(1),
                self.dtype(2),
            )?],
            "arange" => vec![Array::arange(
                gpu,
                self.scalar(0),
                self.scalar(1),
                self.scalar(2),
                self.dtype(3),
            )?],
            "linspace" => vec![Array::linspace(
                gpu,
                self.scalar(0),
                self.scalar(1),
                self.parsed(2),
                self.dtype(3),
            )?],
            "eye" => vec![Array::eye(
                gpu,
                self.parsed(0),
                self.parsed(1),
                self.parsed(2),
                self.dtype(3),
            )?],
            "fftfreq" => vec![Array::fftfreq(
                gpu,
                self.parsed(0),
                self.float(1),
                self.dtype(2),
            )?],
            "rfftfreq" => vec![Array::rfftfreq(
                gpu,
                self.parsed(0),
                self.float(1),
                self.dtype(2),
            )?],
            "meshgrid" => {
                let is_cartesian = self.parsed::<String>(1) == "xy";
                Array::meshgrid(
                    &listed(),
                    if is_cartesian {
                        Indexing::Cartesian
                    } else {
                        Indexing::Matrix
                    },
                )?
            }
            "broadcast_arrays" => Array::broadcast_arrays(&listed())?,
            "unstack" => self.array(0).unstack(self.parsed(1))?,
            "concat" => vec![Array::concat(&listed(), self.parsed(1))?],
            "stack" => vec![Array::stack(&listed(), self.parsed(1))?],
            "nonzero" => self.array(0).nonzero()?,
            "set" => self
                .array(0)
                .set(self.indices(1), self.operand(2))
                .map(|()| vec![])?,
            "put_along_axis" => {
                let (indices, values) = (self.array(1), self.operand(2));
                self.array(0)
                    .put_along_axis(indices, values, self.parsed(3))
                    .map(|()| vec![])?
            }
            "top_k" => <[_; 2]>::from(self.array(0).top_k(self.parsed(1), self.parsed(2))?).into(),
            "bottom_k" => {
                <[_; 2]>::from(self.array(0).bottom_k(self.parsed(1), self.parsed(2))?).into()
            }
            "unique_all" => {
                let found = self.array(0).unique_all()?;
                vec![
                    found.values,
                    found.indices,
                    found.inverse_indices,
                    found.counts,
                ]
            }
            "histogram" => {
                let found = self
                    .array(0)
                    .histogram(self.parsed(1), self.float(2)..=self.float(3))?;
                vec![found.counts, found.edges]
            }
            _ => vec![self.method(self.array(0), name)?],
        })
    }

    fn method(&self, x: &Array, name: &str) -> Result<Array> {
        macro_rules! methods {
            ($arguments:tt: $($method:ident)*) => {
                $(if name == stringify!($method) {
                    return x.$method $arguments;
                })*
            };
        }
        methods!((): abs acos acosh asin asinh atan atanh bitwise_invert ceil conj copy cos cosh eval exp expm1 flatten
            floor imag isfinite isinf isnan log log10 log1p log2 logical_not matrix_transpose negative positive real
            reciprocal round sign signbit sin sinh sqrt square tan tanh trunc unique);
        methods!((self.operand(1)): add atan2 bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor
            complex copysign divide equal floor_divide greater greater_equal hypot isin less less_equal logaddexp
            logical_and logical_or logical_xor maximum minimum multiply nextafter not_equal pow remainder subtract);
        methods!((self.axes(1)): all any argmax argmin count_nonzero fftshift flip ifftshift max mean median min prod
            squeeze sum);
        methods!((self.parsed(1)): argsort argsort_descending cumulative_max cumulative_min cumulative_prod
            cumulative_sum diff expand_dims sort sort_descending tril triu);
        methods!((&self.shape(1)): broadcast_to reshape tile);
        methods!((self.parsed(1), self.parsed(2)): moveaxis roll);
        methods!((self.operand(1), self.operand(2)): clip select);
        methods!((self.axes(1), self.float(3)): std var);
        methods!((self.array(1), self.parsed(2)): take take_along_axis vecdot);
        methods!((self.array(1)): bin_counts matmul);
        let transform = || {
            let transform = x.transform(self.axes(1)).norm(self.parsed::<Norm>(3));
            self.parsed::<Option<Vec<usize>>>(2)
                .iter()
                .fold(transform, |it, lengths| it.lengths(lengths))
        };
        match name {
            "astype" => x.astype(self.dtype(1)),
            "get" => x.get(self.indices(1)),
            "permute_dims" => x.permute_dims(&self.parsed::<Vec<isize>>(1)),
            "repeat" => x.repeat(self.operand(1), self.parsed(2)),
            "quantile" => x.quantile(self.float(1), self.axes(2)),
            "searchsorted" => x.searchsorted(
                self.operand(1),
                if self.parsed(2) {
                    Side::Right
                } else {
                    Side::Left
                },
            ),
            "tensordot" => x.tensordot(
                self.array(1),
                &self.parsed::<Vec<_>>(2),
                &self.parsed::<Vec<_>>(3),
            ),
            "hfft" => transform().hfft(),
            "ihfft" => transform().ihfft(),
            "fftn" => transform().fft(),
            "ifftn" => transform().ifft(),
            "rfftn" => transform().rfft(),
            "irfftn" => transform().irfft(),
            _ => panic!("no operation is called `{name}`"),
        }
    }
}
