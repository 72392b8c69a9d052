//! A model's stencil, orders and grids in the layouts that the kernels read. Each is uploaded once.

use std::collections::HashMap;
use std::iter::{repeat, repeat_n};
use std::sync::{Mutex, OnceLock};

use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;

use crate::models::autoregressive::law::Waves;
use crate::models::autoregressive::order::Order;
use crate::models::autoregressive::stencil::Stencil;
use crate::models::gpu::card::Accelerator;
use crate::simd::Lanes;

pub struct Tables<R: CubeRuntime> {
    stencil: OnceLock<StencilTables<R>>,
    /// By the lattice's side.
    orders: Mutex<HashMap<usize, OrderTables<R>>>,
    /// By the number of points.
    waves: Mutex<HashMap<usize, CubeTensor<R>>>,
}

impl<R: CubeRuntime> Default for Tables<R> {
    fn default() -> Self {
        Self { stencil: OnceLock::new(), orders: Mutex::default(), waves: Mutex::default() }
    }
}

/// For [`super::sites::Pairs`] and [`super::series::Terms`].
pub struct StencilTables<R: CubeRuntime> {
    pub pair_neighbours: CubeTensor<R>,
    pub pair_factors: CubeTensor<R>,
    pub term_entries: CubeTensor<R>,
    pub term_factors: CubeTensor<R>,
    pub term_neighbours: CubeTensor<R>,
}

/// For [`super::sites::Lattices`].
#[derive(Clone)]
pub struct OrderTables<R: CubeRuntime> {
    pub turns: CubeTensor<R>,
    pub contexts: CubeTensor<R>,
}

impl<R: CubeRuntime> StencilTables<R> {
    fn upload(card: &Accelerator<R>, stencil: &Stencil) -> Self {
        let mut pair_neighbours = vec![[0; 2]; stencil.pair_inputs];
        let mut pair_factors = vec![0.0; stencil.pair_inputs * stencil.powers];
        for term in &stencil.pair_terms {
            pair_neighbours[term.input] = term.neighbours.map(|neighbour| neighbour as u32);
            pair_factors[term.input * stencil.powers + term.harmonic - 1] = term.factor;
        }
        let (mut entries, mut neighbours) = (Vec::<[u32; super::series::TERM_WORDS]>::new(), Vec::new());
        for term in &stencil.terms {
            entries.push([term.output, term.harmonic, neighbours.len()].map(|word| word as u32));
            for &(neighbour, multiple) in &term.neighbours {
                neighbours.extend(repeat_n(neighbour as u32, multiple as usize));
            }
        }
        Self {
            pair_neighbours: card.upload(&pair_neighbours),
            pair_factors: card.upload(&pair_factors),
            term_entries: card.upload(&entries),
            term_factors: card.upload(&stencil.terms.iter().map(|term| term.factor).collect::<Vec<_>>()),
            term_neighbours: card.upload(&neighbours),
        }
    }
}

impl<R: CubeRuntime> OrderTables<R> {
    fn upload(card: &Accelerator<R>, order: &Order, neighbours: usize) -> Self {
        let (unknown, mut turns, mut contexts) = (order.turns.len() as u32, Vec::new(), Vec::<f32>::new());
        for turn in &order.turns {
            turns.extend([turn.site as u32, turn.context.unwrap_or(0) as u32]);
            turns.extend(turn.seen.iter().copied().chain(repeat(unknown)).take(neighbours));
        }
        for context in &order.contexts {
            contexts.extend(context.inputs.iter().chain(&Lanes::flat(&context.couplings)[..neighbours]));
        }
        Self { turns: card.upload(&turns), contexts: card.upload(&contexts) }
    }
}

impl<R: CubeRuntime> Tables<R> {
    pub fn stencil(&self, card: &Accelerator<R>, stencil: &Stencil) -> &StencilTables<R> {
        self.stencil.get_or_init(|| StencilTables::upload(card, stencil))
    }

    pub fn order(&self, card: &Accelerator<R>, order: &Order, neighbours: usize) -> OrderTables<R> {
        let mut orders = self.orders.lock().expect("no upload has failed");
        orders.entry(order.size).or_insert_with(|| OrderTables::upload(card, order, neighbours)).clone()
    }

    pub fn waves(&self, card: &Accelerator<R>, waves: &Waves) -> CubeTensor<R> {
        let mut kept = self.waves.lock().expect("no upload has failed");
        kept.entry(waves.points).or_insert_with(|| card.upload(&waves.point_by_point())).clone()
    }
}
