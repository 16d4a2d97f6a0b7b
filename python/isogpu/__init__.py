"""NumPy-style arrays and kernels on any GPU, with the same results and errors on each.

    import isogpu as xp
    x = xp.linspace(0, 1, 1_000_000)
    print(xp.sum(xp.sin(x) ** 2))

It is a namespace of the Python array API standard. Importing it opens no device.
"""

import atexit as _atexit
import os as _os

import numpy as _np

from . import _methods, _native
from . import fft as fft
from . import random as random
from . import testing as testing
from ._conversion import asarray as asarray
from ._conversion import astype as astype
from ._creation import arange as arange
from ._creation import empty as empty
from ._creation import empty_like as empty_like
from ._creation import eye as eye
from ._creation import full as full
from ._creation import full_like as full_like
from ._creation import linspace as linspace
from ._creation import meshgrid as meshgrid
from ._creation import ones as ones
from ._creation import ones_like as ones_like
from ._creation import tril as tril
from ._creation import triu as triu
from ._creation import zeros as zeros
from ._creation import zeros_like as zeros_like
from ._devices import Faults as Faults
from ._devices import Recovered as Recovered
from ._devices import default_device as default_device
from ._devices import devices as devices
from ._devices import run_with_fallback as run_with_fallback
from ._devices import synchronize as synchronize
from ._dtypes import __array_namespace_info__ as __array_namespace_info__
from ._dtypes import can_cast as can_cast
from ._dtypes import finfo as finfo
from ._dtypes import iinfo as iinfo
from ._dtypes import isdtype as isdtype
from ._dtypes import result_type as result_type
from ._elementwise import abs as abs
from ._elementwise import acos as acos
from ._elementwise import acosh as acosh
from ._elementwise import add as add
from ._elementwise import asin as asin
from ._elementwise import asinh as asinh
from ._elementwise import atan as atan
from ._elementwise import atan2 as atan2
from ._elementwise import atanh as atanh
from ._elementwise import bitwise_and as bitwise_and
from ._elementwise import bitwise_invert as bitwise_invert
from ._elementwise import bitwise_left_shift as bitwise_left_shift
from ._elementwise import bitwise_or as bitwise_or
from ._elementwise import bitwise_right_shift as bitwise_right_shift
from ._elementwise import bitwise_xor as bitwise_xor
from ._elementwise import ceil as ceil
from ._elementwise import clip as clip
from ._elementwise import conj as conj
from ._elementwise import copysign as copysign
from ._elementwise import cos as cos
from ._elementwise import cosh as cosh
from ._elementwise import divide as divide
from ._elementwise import equal as equal
from ._elementwise import exp as exp
from ._elementwise import expm1 as expm1
from ._elementwise import floor as floor
from ._elementwise import floor_divide as floor_divide
from ._elementwise import greater as greater
from ._elementwise import greater_equal as greater_equal
from ._elementwise import hypot as hypot
from ._elementwise import imag as imag
from ._elementwise import isfinite as isfinite
from ._elementwise import isinf as isinf
from ._elementwise import isnan as isnan
from ._elementwise import less as less
from ._elementwise import less_equal as less_equal
from ._elementwise import log as log
from ._elementwise import log1p as log1p
from ._elementwise import log2 as log2
from ._elementwise import log10 as log10
from ._elementwise import logaddexp as logaddexp
from ._elementwise import logical_and as logical_and
from ._elementwise import logical_not as logical_not
from ._elementwise import logical_or as logical_or
from ._elementwise import logical_xor as logical_xor
from ._elementwise import maximum as maximum
from ._elementwise import minimum as minimum
from ._elementwise import multiply as multiply
from ._elementwise import negative as negative
from ._elementwise import nextafter as nextafter
from ._elementwise import not_equal as not_equal
from ._elementwise import positive as positive
from ._elementwise import pow as pow
from ._elementwise import real as real
from ._elementwise import reciprocal as reciprocal
from ._elementwise import remainder as remainder
from ._elementwise import round as round
from ._elementwise import sign as sign
from ._elementwise import signbit as signbit
from ._elementwise import sin as sin
from ._elementwise import sinh as sinh
from ._elementwise import sqrt as sqrt
from ._elementwise import square as square
from ._elementwise import subtract as subtract
from ._elementwise import tan as tan
from ._elementwise import tanh as tanh
from ._elementwise import trunc as trunc
from ._elementwise import where as where
from ._errors import AssertionFailedError as AssertionFailedError
from ._errors import DataRaceError as DataRaceError
from ._errors import DeviceError as DeviceError
from ._errors import DeviceLostError as DeviceLostError
from ._errors import DivergedError as DivergedError
from ._errors import DivergentBarrierError as DivergentBarrierError
from ._errors import Error as Error
from ._errors import FileError as FileError
from ._errors import InternalError as InternalError
from ._errors import InvalidArgumentError as InvalidArgumentError
from ._errors import InvalidBindingError as InvalidBindingError
from ._errors import InvalidFileError as InvalidFileError
from ._errors import InvalidKernelError as InvalidKernelError
from ._errors import KernelRejectedError as KernelRejectedError
from ._errors import LimitExceededError as LimitExceededError
from ._errors import MisalignedAccessError as MisalignedAccessError
from ._errors import MissingFeatureError as MissingFeatureError
from ._errors import NoDeviceError as NoDeviceError
from ._errors import OutOfBoundsError as OutOfBoundsError
from ._errors import OutOfMemoryError as OutOfMemoryError
from ._errors import UninitializedReadError as UninitializedReadError
from ._errors import UnsupportedError as UnsupportedError
from ._errors import WrongDeviceError as WrongDeviceError
from ._kernel import Kernel as Kernel
from ._manipulation import broadcast_arrays as broadcast_arrays
from ._manipulation import broadcast_shapes as broadcast_shapes
from ._manipulation import broadcast_to as broadcast_to
from ._manipulation import concat as concat
from ._manipulation import expand_dims as expand_dims
from ._manipulation import flip as flip
from ._manipulation import matrix_transpose as matrix_transpose
from ._manipulation import moveaxis as moveaxis
from ._manipulation import permute_dims as permute_dims
from ._manipulation import repeat as repeat
from ._manipulation import reshape as reshape
from ._manipulation import roll as roll
from ._manipulation import squeeze as squeeze
from ._manipulation import stack as stack
from ._manipulation import take as take
from ._manipulation import take_along_axis as take_along_axis
from ._manipulation import tile as tile
from ._manipulation import unstack as unstack
from ._native import Array as Array
from ._native import Device as Device
from ._propagation import propagate as propagate
from ._reductions import all as all
from ._reductions import any as any
from ._reductions import argmax as argmax
from ._reductions import argmin as argmin
from ._reductions import count_nonzero as count_nonzero
from ._reductions import cumulative_prod as cumulative_prod
from ._reductions import cumulative_sum as cumulative_sum
from ._reductions import diff as diff
from ._reductions import matmul as matmul
from ._reductions import max as max
from ._reductions import mean as mean
from ._reductions import min as min
from ._reductions import prod as prod
from ._reductions import std as std
from ._reductions import sum as sum
from ._reductions import tensordot as tensordot
from ._reductions import var as var
from ._reductions import vecdot as vecdot
from ._sharing import from_dlpack as from_dlpack
from ._sorting import argsort as argsort
from ._sorting import histogram as histogram
from ._sorting import isin as isin
from ._sorting import median as median
from ._sorting import nonzero as nonzero
from ._sorting import quantile as quantile
from ._sorting import searchsorted as searchsorted
from ._sorting import sort as sort
from ._sorting import top_k as top_k
from ._sorting import unique_all as unique_all
from ._sorting import unique_counts as unique_counts
from ._sorting import unique_inverse as unique_inverse
from ._sorting import unique_values as unique_values

__version__ = _native.VERSION
__array_api_version__ = _methods.API_VERSIONS[-1]

bool = _np.dtype("bool")
int8 = _np.dtype("int8")
int16 = _np.dtype("int16")
int32 = _np.dtype("int32")
int64 = _np.dtype("int64")
uint8 = _np.dtype("uint8")
uint16 = _np.dtype("uint16")
uint32 = _np.dtype("uint32")
uint64 = _np.dtype("uint64")
float16 = _np.dtype("float16")
float32 = _np.dtype("float32")
float64 = _np.dtype("float64")
complex64 = _np.dtype("complex64")
complex128 = _np.dtype("complex128")

e, inf, nan, pi = _np.e, _np.inf, _np.nan, _np.pi
newaxis = None

_native.set_own_folder(_os.path.join(_os.path.dirname(__file__), ""))
_atexit.register(_native.before_exit)
if hasattr(_os, "register_at_fork"):
    _os.register_at_fork(after_in_child=_native.after_fork)
