//! The launches that evaluate conditionals of some lattices on the card.

use std::ops::Range;

use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;

use super::OnCard;
use super::law::{PointsLaunch, draw_spins, log_densities};
use super::series::{TermsLaunch, neighbour_slopes, output_gradient};
use super::sites::{CLIMATE_WORDS, LISTED_WORDS, LatticesLaunch, PairsLaunch, RowsLaunch, describe_sites};
use super::tables::{OrderTables, StencilTables};
use crate::models::autoregressive::Conditionals;
use crate::models::autoregressive::block::Row;
use crate::models::autoregressive::density::Density;
use crate::models::autoregressive::lattice::Lattice;
use crate::models::autoregressive::law::Waves;
use crate::models::autoregressive::stencil::thermal_inputs;
use crate::models::gpu::card::{Accelerator, array, cube_of_units, cubes_for};
use crate::models::stack::{GpuPass, GpuSide, WantedGradients};

/// Rows are taken in runs, so that no layer's output has more numbers than this.
const MOST_VALUES: usize = 1 << 23;

/// Some lattices on the card, with all that their conditionals need.
pub struct Batch<'a, R: CubeRuntime> {
    card: &'a Accelerator<R>,
    network: &'a OnCard<R>,
    density: &'a Density<'a>,
    stencil: &'a StencilTables<R>,
    order: OrderTables<R>,
    spins: CubeTensor<R>,
    climates: CubeTensor<R>,
    absent: CubeTensor<R>,
}

/// Conditionals that are all learned or all exact.
struct Run<R: CubeRuntime> {
    count: usize,
    listed: Option<CubeTensor<R>>,
    /// Empty if they are listed.
    wave: Range<usize>,
    /// The network's pass over them, once it has been made. Exact ones have none.
    network: Option<NetworkOutput<R>>,
}

struct NetworkOutput<R: CubeRuntime> {
    pass: GpuPass<R>,
    outputs: CubeTensor<R>,
}

/// A run's log conditional densities, and their gradients by the series.
pub struct Weighed<R: CubeRuntime> {
    run: Run<R>,
    pub values: CubeTensor<R>,
    of_series: CubeTensor<R>,
}

fn listed(row: &Row) -> [u32; LISTED_WORDS] {
    let (site, [x, y]) = row.change.map_or((u32::MAX, [0.0; 2]), |change| (change.site as u32, change.spin));
    [row.lattice as u32, row.turn as u32, site, x.to_bits(), y.to_bits()]
}

impl<'a, R: CubeRuntime> Batch<'a, R> {
    /// `spins` may be room for spins that are still to be drawn.
    pub fn new(
        network: &'a OnCard<R>,
        density: &'a Density,
        spins: CubeTensor<R>,
        temperatures: impl Iterator<Item = f32>,
    ) -> Self {
        let (card, Conditionals { bond, stencil, .. }) = (&network.card, density.model);
        let climate = |temperature: f32| -> [f32; CLIMATE_WORDS] {
            let [first, second] = thermal_inputs(temperature / bond.depth());
            [bond.depth() / temperature, first, second]
        };
        Self {
            card,
            network,
            density,
            stencil: network.tables.stencil(card, stencil),
            order: network.tables.order(card, density.order, stencil.offsets.len()),
            spins,
            climates: card.upload(&temperatures.map(climate).collect::<Vec<_>>()),
            absent: card.nothing(),
        }
    }

    pub fn upload(network: &'a OnCard<R>, density: &'a Density, lattices: &[Lattice]) -> Self {
        let spins: Vec<&[_]> = lattices.iter().map(|lattice| &lattice.spins[..lattice.size.pow(2)]).collect();
        Self::new(
            network,
            density,
            network.card.upload(&spins.concat()),
            lattices.iter().map(|lattice| lattice.temperature),
        )
    }

    pub fn longest_run(&self) -> usize {
        let Conditionals { stack, stencil, .. } = self.density.model;
        MOST_VALUES / stack.layers.iter().map(|(layer, _)| layer.outputs).fold(stencil.inputs(), usize::max)
    }

    fn rows(&self, run: &Run<R>) -> RowsLaunch<R> {
        RowsLaunch::new(run.count, array(run.listed.as_ref().unwrap_or(&self.absent)), run.wave.start, run.wave.len())
    }

    fn lattices(&self) -> LatticesLaunch<R> {
        LatticesLaunch::new(
            self.density.order.turns.len(),
            array(&self.spins),
            array(&self.climates),
            self.density.model.stencil.offsets.len(),
            array(&self.order.turns),
            array(&self.order.contexts),
        )
    }

    fn pairs(&self) -> PairsLaunch<R> {
        let (stencil, tables) = (&self.density.model.stencil, self.stencil);
        PairsLaunch::new(
            stencil.pair_inputs,
            array(&tables.pair_neighbours),
            stencil.powers,
            array(&tables.pair_factors),
        )
    }

    fn terms(&self, run: &Run<R>) -> TermsLaunch<R> {
        let (stencil, tables) = (&self.density.model.stencil, self.stencil);
        let (count, output_count, outputs) = match &run.network {
            Some(network) => (stencil.terms.len(), stencil.outputs, &network.outputs),
            None => (stencil.exact_terms, 0, &self.absent),
        };
        TermsLaunch::new(
            count,
            array(&tables.term_entries),
            array(&tables.term_factors),
            array(&tables.term_neighbours),
            output_count,
            array(outputs),
            stencil.harmonics,
        )
    }

    fn points(&self, waves: &Waves) -> PointsLaunch<R> {
        let table = array(&self.network.tables.waves(self.card, waves));
        PointsLaunch::new(waves.points, table, self.density.grid.measure(waves), self.density.model.stencil.harmonics)
    }

    /// Applies the network to a run, unless its turns are exact.
    fn with_network(&self, run: Run<R>, first_turn: usize, wanted: WantedGradients) -> Run<R> {
        if first_turn >= self.density.order.learned {
            return run;
        }
        let Conditionals { stack, stencil, .. } = self.density.model;
        let (inputs, cubes) = (self.card.empty(run.count, stencil.inputs()), cubes_for(run.count * stencil.inputs()));
        let (rows, lattices, pairs) = (self.rows(&run), self.lattices(), self.pairs());
        describe_sites::launch(&self.card.client, cubes, cube_of_units(), rows, lattices, pairs, array(&inputs));
        let (pass, outputs) = GpuPass::forward(stack, self.network.weights.clone(), inputs, GpuSide::NONE, wanted);
        Run { network: Some(NetworkOutput { pass, outputs }), ..run }
    }

    pub fn weigh(&self, rows: &[Row], wanted: WantedGradients) -> Weighed<R> {
        let (card, count) = (self.card, rows.len());
        let listed = Some(card.upload(&rows.iter().map(listed).collect::<Vec<_>>()));
        let run = self.with_network(Run { count, listed, wave: 0..0, network: None }, rows[0].turn, wanted);
        let (values, of_series) = (card.empty(count, 1), card.empty(count, 2 * self.density.model.stencil.harmonics));
        log_densities::launch(
            &card.client,
            cubes_for(count),
            cube_of_units(),
            self.rows(&run),
            self.lattices(),
            self.terms(&run),
            self.points(&self.density.grid.for_sums),
            array(&values),
            array(&of_series),
        );
        Weighed { run, values, of_series }
    }

    /// The gradients of Σ weight × log density by the network's weights and by its inputs, as far as the run was
    /// weighed for them. An exact run has neither.
    pub fn gradients(
        &self,
        Weighed { run, of_series, .. }: &Weighed<R>,
        weights: &[f32],
    ) -> [Option<CubeTensor<R>>; 2] {
        let Some(network) = &run.network else { return [None, None] };
        let of_outputs = self.card.empty(run.count, self.density.model.stencil.outputs);
        output_gradient::launch(
            &self.card.client,
            cubes_for(run.count),
            cube_of_units(),
            self.rows(run),
            self.lattices(),
            self.terms(run),
            array(of_series),
            array(&self.card.upload(weights)),
            array(&of_outputs),
        );
        network.pass.backward(of_outputs)
    }

    /// A row for each conditional, and a column for each neighbour.
    pub fn neighbour_slopes(&self, weighed: &Weighed<R>) -> CubeTensor<R> {
        let (run, [_, of_inputs]) = (&weighed.run, self.gradients(weighed, &vec![1.0; weighed.run.count]));
        let slopes = self.card.empty(run.count, self.density.model.stencil.offsets.len());
        neighbour_slopes::launch(
            &self.card.client,
            cubes_for(run.count),
            cube_of_units(),
            self.rows(run),
            self.lattices(),
            self.terms(run),
            self.pairs(),
            array(&weighed.of_series),
            array(of_inputs.as_ref().unwrap_or(&self.absent)),
            array(&slopes),
        );
        slopes
    }

    /// Draws these turns of every lattice. They must not see each other.
    pub fn draw(&self, turns: Range<usize>, lattices: usize, keys: &CubeTensor<R>, drawn: &CubeTensor<R>) {
        let run = Run { count: lattices * turns.len(), listed: None, wave: turns.clone(), network: None };
        let run = self.with_network(run, turns.start, WantedGradients::NOTHING);
        draw_spins::launch(
            &self.card.client,
            cubes_for(run.count),
            cube_of_units(),
            self.rows(&run),
            self.lattices(),
            self.terms(&run),
            self.points(&self.density.grid.for_draws),
            array(keys),
            array(drawn),
            self.density.model.bond.states.is_some(),
        );
    }
}
