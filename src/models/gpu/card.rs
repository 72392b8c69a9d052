//! A GPU's memory as our kernels see it, and how they are launched.

use burn::cubecl::server::Handle;
use burn::cubecl::{self, prelude::*};
use burn::tensor::{DType, Shape, TensorMetadata};
use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;

/// The units of every cube.
pub const UNITS: usize = 128;
/// Every GPU allows so many cubes along each side of its grid.
const WIDEST_GRID: usize = 65_535;
/// Kernels count in 32 bits, and their fast division needs the highest of these free.
const LONGEST_BUFFER: usize = 1 << 31;
/// All that kernels read is `f32` or `u32`.
const WORD: usize = 4;

/// A matrix with any strides. Burn pads its rows on CUDA, and gives a stride of zero to what it repeats.
///
/// CubeCL's own `Tensor` would upload its shape and strides at every launch, whereas scalars travel with the launch.
#[derive(CubeLaunch, CubeType)]
pub struct Matrix {
    values: Array<f32>,
    row_stride: usize,
    column_stride: usize,
}

#[cube]
impl Matrix {
    pub fn at(&self, row: usize, column: usize) -> f32 {
        self.values[row * self.row_stride + column * self.column_stride]
    }
}

/// The sum of `value` over a cube's units, which must all call it. The order of the additions is fixed.
#[cube]
pub fn sum_over_cube(value: f32) -> f32 {
    let mut sums = SharedMemory::<f32>::new(UNITS);
    let unit = UNIT_POS as usize;
    sums[unit] = value;
    sync_cube();
    #[unroll]
    for level in 1..comptime![UNITS.ilog2() as usize + 1] {
        let half = comptime![UNITS >> level];
        if unit < half {
            sums[unit] += sums[unit + half];
        }
        sync_cube();
    }
    sums[0]
}

pub fn matrix<R: CubeRuntime>(tensor: &CubeTensor<R>) -> MatrixLaunch<R> {
    let strides = tensor.meta.strides();
    MatrixLaunch::new(array(tensor), strides[0], strides[1])
}

/// All the memory behind a tensor, whatever its strides.
pub fn array<R: CubeRuntime>(tensor: &CubeTensor<R>) -> ArrayArg<R> {
    Accelerator::of(tensor).whole(&tensor.handle).into_array_arg()
}

/// At least so many cubes. A kernel must pass over those beyond.
pub fn cubes(count: usize) -> CubeCount {
    let rows = count.div_ceil(WIDEST_GRID).max(1);
    CubeCount::Static(count.div_ceil(rows) as u32, rows as u32, 1)
}

/// Enough cubes for a unit for each of so many things.
pub fn cubes_for(units: usize) -> CubeCount {
    cubes(units.div_ceil(UNITS))
}

pub fn cube_of_units() -> CubeDim {
    CubeDim::new_1d(UNITS as u32)
}

pub fn dims<R: CubeRuntime>(matrix: &CubeTensor<R>) -> [usize; 2] {
    matrix.shape().dims()
}

#[derive(Clone)]
pub struct Accelerator<R: CubeRuntime> {
    pub client: ComputeClient<R>,
    pub device: R::Device,
}

impl<R: CubeRuntime> Accelerator<R> {
    pub fn new(device: &R::Device) -> Self {
        Self { client: R::client(device), device: device.clone() }
    }

    pub fn of(tensor: &CubeTensor<R>) -> Self {
        Self { client: tensor.client.clone(), device: tensor.device.clone() }
    }

    fn over(&self, memory: Handle, shape: impl Into<Shape>) -> CubeTensor<R> {
        let shape = shape.into();
        assert!(shape.num_elements() < LONGEST_BUFFER, "a buffer too big: {shape:?}");
        CubeTensor::new_contiguous(self.client.clone(), self.device.clone(), shape, memory, DType::F32)
    }

    pub fn whole(&self, memory: &Handle) -> CubeTensor<R> {
        self.over(memory.clone(), [memory.size_in_used() as usize / WORD])
    }

    /// Room without padding, for a kernel to fill.
    pub fn empty(&self, rows: usize, columns: usize) -> CubeTensor<R> {
        self.over(self.client.empty((rows * columns).max(1) * WORD), [rows, columns])
    }

    /// Stands for an argument that a launch will not touch.
    pub fn nothing(&self) -> CubeTensor<R> {
        self.empty(1, 1)
    }

    /// As one column.
    pub fn upload<Word: bytemuck::Pod>(&self, words: &[Word]) -> CubeTensor<R> {
        self.over(self.client.create_from_slice(bytemuck::cast_slice(words)), [size_of_val(words) / WORD, 1])
    }

    /// Several columns in one transfer.
    pub fn upload_all<const N: usize>(&self, columns: [&[f32]; N]) -> [CubeTensor<R>; N] {
        let alignment = self.client.properties().memory.alignment as usize / WORD;
        let mut all = Vec::new();
        let starts = columns.map(|column| {
            let start = all.len().next_multiple_of(alignment);
            all.resize(start, 0.0);
            all.extend_from_slice(column);
            start
        });
        let memory = self.upload(&all).handle;
        std::array::from_fn(|index| {
            self.over(memory.clone().offset_start((starts[index] * WORD) as u64), [columns[index].len(), 1])
        })
    }

    /// Waits once, for tensors without padding.
    pub fn read_all(&self, tensors: &[CubeTensor<R>]) -> Vec<Vec<f32>> {
        let read = self.client.read(tensors.iter().map(|tensor| tensor.handle.clone()).collect());
        let lengths = tensors.iter().map(|tensor| tensor.shape().num_elements() * WORD);
        read.iter().zip(lengths).map(|(bytes, length)| bytemuck::pod_collect_to_vec(&bytes[..length])).collect()
    }
}
