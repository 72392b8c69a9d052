//! A stack on a GPU: one launch for each layer's output, and one for each of its two gradients.

mod backward;
mod ends;
mod forward;
mod learning;
mod wiring;

use std::sync::Arc;

use burn_cubecl::CubeRuntime;
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::tensor::CubeTensor;

use super::{Layer, Output, Parameters, Stack, WantedGradients};
use crate::models::gpu::card::{Accelerator, array, cube_of_units, cubes_for, dims, matrix};
use crate::models::gpu::product::{Extents, TILE_ROWS, Tiling};
use backward::{ArrivalLaunch, BackwardLaunch, GradientsLaunch, enter_gradient, layer_backward};
use ends::Way;
use forward::{ForwardLaunch, OutputsLaunch, StartsLaunch, WeightsLaunch, WindowsLaunch, layer_forward};
use learning::{LearningLaunch, add_shares, layer_learning};
use wiring::wiring;

/// A share of a weight's gradient is a sum over about this many sites, unless that would make too many shares,
const SITES_PER_SHARE: usize = 256;
const MOST_SHARES: usize = 128;
/// or need room for more numbers than this.
const MOST_SHARED_VALUES: usize = 1 << 24;

/// A [`super::Side`] on the card.
pub struct GpuSide<R: CubeRuntime> {
    pub conditions: Option<CubeTensor<R>>,
    pub noise: Option<CubeTensor<R>>,
    pub turns: Option<CubeTensor<R>>,
    pub shift: [usize; 2],
}

impl<R: CubeRuntime> GpuSide<R> {
    pub const NONE: Self = Self { conditions: None, noise: None, turns: None, shift: [0, 0] };
}

/// One application of a stack to a batch. Layer number `i` takes lattice `i` and gives lattice `i + 1`.
pub struct GpuPass<R: CubeRuntime> {
    card: Accelerator<R>,
    stack: Arc<Stack>,
    weights: CubeTensor<R>,
    side: GpuSide<R>,
    wanted: WantedGradients,
    samples: usize,
    lattices: Vec<CubeTensor<R>>,
    /// The output of each layer's convolution, if a gradient is wanted.
    convolved: Vec<CubeTensor<R>>,
    /// What kernels are given to read where there is nothing.
    absent: CubeTensor<R>,
}

/// The memory behind [`backward::Gradients`].
struct Arrived<R: CubeRuntime> {
    of_lattice: CubeTensor<R>,
    of_layer: CubeTensor<R>,
}

impl<R: CubeRuntime> Arrived<R> {
    fn argument(&self) -> GradientsLaunch<R> {
        GradientsLaunch::new(array(&self.of_lattice), array(&self.of_layer))
    }
}

impl<R: CubeRuntime> GpuPass<R> {
    /// Returns the pass, which can go back to the gradients that are `wanted`, and its output.
    pub fn forward(
        stack: &Arc<Stack>,
        weights: CubeTensor<R>,
        input: CubeTensor<R>,
        side: GpuSide<R>,
        wanted: WantedGradients,
    ) -> (Self, CubeTensor<R>) {
        let (card, [samples, _]) = (Accelerator::of(&input), dims(&input));
        let mut pass = Self {
            stack: stack.clone(),
            weights: into_contiguous(weights),
            lattices: vec![ends::moved(input, stack.input, side.turns.as_ref(), side.shift, Way::There)],
            convolved: Vec::new(),
            absent: card.nothing(),
            card,
            side,
            wanted,
            samples,
        };
        (0..stack.layers.len()).for_each(|layer| pass.apply(layer));
        let last = &pass.lattices[stack.layers.len()];
        let output = match stack.output {
            Output::Lattice => last.clone(),
            Output::UnitVectors => ends::of_unit_length(last),
            Output::Means => ends::means(&pass.lattices, stack.extents()),
        };
        (pass, output)
    }

    /// The gradients of the weights, as one row, and of the input, given that of the output.
    pub fn backward(&self, upstream: CubeTensor<R>) -> [Option<CubeTensor<R>>; 2] {
        let (card, layers) = (&self.card, self.stack.layers.len());
        let upstream = match self.stack.output {
            Output::UnitVectors => ends::through_unit_length(&self.lattices[layers], &upstream),
            Output::Lattice | Output::Means => upstream,
        };
        let shares = self.wanted.weights.then(|| card.empty(self.share_count(), self.stack.weight_count()));
        let mut arrived = self.enter(&upstream);
        for layer in (0..layers).rev() {
            if let Some(shares) = &shares {
                self.learn(layer, &arrived, shares);
            }
            if layer > 0 || self.wanted.input {
                arrived = self.send_back(layer, &arrived, &upstream);
            }
        }
        let GpuSide { turns, shift, .. } = &self.side;
        let of_input = || ends::moved(arrived.of_lattice, self.stack.input, turns.as_ref(), *shift, Way::Back);
        [shares.map(|shares| self.sum_of(shares)), self.wanted.input.then(of_input)]
    }

    fn layer(&self, layer: usize) -> &(Layer, Parameters) {
        &self.stack.layers[layer]
    }

    /// The output sites of a layer in all samples.
    fn rows(&self, layer: usize) -> usize {
        self.samples * self.layer(layer).0.gives().size.pow(2)
    }

    fn windows(&self, index: usize) -> WindowsLaunch<R> {
        let (layer, Parameters { takes, .. }) = self.layer(index);
        WindowsLaunch::new(
            matrix(&self.lattices[index]),
            matrix(self.side.noise.as_ref().unwrap_or(&self.absent)),
            array(&wiring(&self.card, layer, takes.size).sources),
            layer.gives().size.pow(2),
            layer.kernel.pow(2),
            takes.channels + layer.noise,
            takes.channels,
            layer.noise,
            layer.noise_start,
        )
    }

    fn weights(&self, index: usize) -> WeightsLaunch<R> {
        let (layer, Parameters { kernel, bias, gain, shift, .. }) = self.layer(index);
        WeightsLaunch::new(
            array(&self.weights),
            StartsLaunch::new(kernel.start, bias.start, gain.start, shift.start),
            layer.outputs,
            matrix(self.side.conditions.as_ref().unwrap_or(&self.absent)),
            layer.conditions,
        )
    }

    fn apply(&mut self, index: usize) {
        let ((layer, parameters), card, rows) = (self.layer(index), &self.card, self.rows(index));
        let is_traced = self.wanted.is_any();
        let activated = card.empty(self.samples, layer.gives().len());
        let convolved = if is_traced { card.empty(rows, layer.outputs) } else { card.nothing() };
        let extents =
            Extents { rows, columns: layer.outputs, terms: parameters.kernel.len() / layer.outputs, shares: 1 };
        let (cubes, tiles) = extents.tiles(Tiling::for_columns(layer.outputs).tall(rows));
        let forward = ForwardLaunch::new(
            self.windows(index),
            self.weights(index),
            layer.gives().channels,
            layer.activation,
            layer.skip,
            is_traced.into(),
        );
        let outputs = OutputsLaunch::new(array(&activated), array(&convolved));
        layer_forward::launch(&card.client, cubes, cube_of_units(), forward, outputs, tiles);
        self.lattices.push(activated);
        self.convolved.push(convolved);
    }

    /// How far apart the planes of a layer's gradient lie, or zero if it needs only the first.
    fn plane(&self, index: usize) -> usize {
        let (layer, _) = self.layer(index);
        if self.wanted.weights && layer.conditions > 0 { self.rows(index) * layer.outputs } else { 0 }
    }

    /// What a kernel needs to bring the gradient to a lattice, and the room for it.
    fn arrival(&self, lattice: usize, upstream: &CubeTensor<R>) -> (ArrivalLaunch<R>, Arrived<R>) {
        let extent = self.stack.extents().nth(lattice).expect("there is one more lattice than layers");
        let giver = lattice.checked_sub(1);
        let (sites, plane) = (extent.size.pow(2), giver.map_or(0, |giver| self.plane(giver)));
        let is_kept = giver.is_none_or(|giver| self.layer(giver).0.skip);
        let arrival = ArrivalLaunch::new(
            sites,
            extent.channels,
            matrix(upstream),
            self.stack.extents().take(lattice).map(|before| before.channels).sum(),
            if self.stack.output == Output::Means { (sites as f32).recip() } else { 0.0 },
            is_kept.into(),
            giver.map(|giver| self.layer(giver).0.activation),
            self.weights(giver.unwrap_or(0)),
            array(giver.map_or(&self.absent, |giver| &self.convolved[giver])),
            plane,
        );
        let outputs = giver.map_or(0, |giver| self.layer(giver).0.outputs);
        let room = Arrived {
            of_lattice: self.card.empty(self.samples, if is_kept { extent.len() } else { 0 }),
            of_layer: self.card.empty(self.samples * sites, if plane > 0 { 3 * outputs } else { outputs }),
        };
        (arrival, room)
    }

    fn enter(&self, upstream: &CubeTensor<R>) -> Arrived<R> {
        let last = self.stack.layers.len() - 1;
        let ((arrival, arrived), rows) = (self.arrival(last + 1, upstream), self.rows(last));
        let cubes = cubes_for(rows * self.layer(last).0.gives().channels.div_ceil(2));
        enter_gradient::launch(
            &self.card.client,
            cubes,
            cube_of_units(),
            arrival,
            matrix(upstream),
            arrived.argument(),
            rows,
        );
        arrived
    }

    fn send_back(&self, index: usize, above: &Arrived<R>, upstream: &CubeTensor<R>) -> Arrived<R> {
        let (layer, Parameters { takes, kernel, .. }) = self.layer(index);
        let (wiring, (below, arrived)) = (wiring(&self.card, layer, takes.size), self.arrival(index, upstream));
        let (rows, taps) = (self.samples * takes.size.pow(2), layer.kernel.pow(2));
        let mut tiling = Tiling::for_columns(takes.channels).tall(rows);
        tiling.right_along_terms = true;
        let (cubes, tiles) =
            Extents { rows, columns: takes.channels, terms: taps * layer.outputs, shares: 1 }.tiles(tiling);
        let backward = BackwardLaunch::new(
            above.argument(),
            array(&wiring.readers),
            wiring.repeats,
            taps,
            layer.gives().size.pow(2),
            layer.outputs,
            layer.outputs,
            kernel.start,
            takes.channels + layer.noise,
            layer.skip,
            below,
        );
        layer_backward::launch(&self.card.client, cubes, cube_of_units(), backward, arrived.argument(), tiles);
        arrived
    }

    fn share_count(&self) -> usize {
        let most_rows = (0..self.stack.layers.len()).map(|layer| self.rows(layer)).max().unwrap_or(0);
        (most_rows / SITES_PER_SHARE).min(MOST_SHARES).min(MOST_SHARED_VALUES / self.stack.weight_count()).max(1)
    }

    fn learn(&self, index: usize, arrived: &Arrived<R>, shares: &CubeTensor<R>) {
        let ((layer, parameters), [share_count, weight_count]) = (self.layer(index), dims(shares));
        assert!(layer.conditions < TILE_ROWS, "one tile holds the constant and the conditions");
        let window_length = parameters.kernel.len() / layer.outputs;
        let affine_row = window_length.next_multiple_of(TILE_ROWS);
        let rows = affine_row + if layer.conditions > 0 { 2 * TILE_ROWS } else { TILE_ROWS };
        let mut tiling = Tiling::for_columns(layer.outputs);
        tiling.left_along_terms = false;
        let extents = Extents { rows, columns: layer.outputs, terms: self.rows(index), shares: share_count };
        let (cubes, tiles) = extents.tiles(tiling);
        let learning = LearningLaunch::new(
            self.windows(index),
            window_length,
            affine_row,
            self.weights(index),
            array(&arrived.of_layer),
            self.plane(index),
            weight_count,
        );
        layer_learning::launch(&self.card.client, cubes, cube_of_units(), learning, array(shares), tiles);
    }

    fn sum_of(&self, shares: CubeTensor<R>) -> CubeTensor<R> {
        let [share_count, weight_count] = dims(&shares);
        if share_count == 1 {
            return shares;
        }
        let (sum, cubes) = (self.card.empty(1, weight_count), cubes_for(weight_count));
        add_shares::launch(
            &self.card.client,
            cubes,
            cube_of_units(),
            array(&shares),
            array(&sum),
            share_count,
            weight_count,
        );
        sum
    }
}
