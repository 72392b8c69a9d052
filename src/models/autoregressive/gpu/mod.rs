//! A density on a GPU. Features, network, draws and densities all run there, so a batch is read back once.

mod law;
mod series;
mod sites;
mod tables;

use std::ops::Range;
use std::sync::Arc;

use burn::prelude::*;
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{BoolElement, CubeRuntime};

use super::Conditionals;
use super::block::Row;
use super::density::{Density, DensityBackend, Descent, Drawn, Evaluator, Sloped, Wanted, WeightedRows};
use super::lattice::Lattice;
use super::law::Waves;
use super::stencil::thermal_inputs;
use crate::models::gpu::card::{Card, array, cube_of_units, cubes_for};
use crate::models::gpu::{Gpu, on_card};
use crate::models::stack::{self, GpuPass, GpuSide};
use law::{PointsLaunch, draw_spins, log_densities};
use series::{TermsLaunch, neighbour_slopes, output_gradient};
use sites::{CLIMATE_WORDS, LISTED_WORDS, LatticesLaunch, PairsLaunch, RowsLaunch, describe_sites};
use tables::{OrderTables, StencilTables, Tables};

/// About so many rows fill a large card.
const ROWS_AT_ONCE: usize = 1 << 14;
/// Rows are taken in runs, so that no layer's output has more numbers than this.
const MOST_VALUES: usize = 1 << 23;

const NO_GRADIENT: stack::Wanted = stack::Wanted { weights: false, input: false };

impl<R: CubeRuntime, Bool: BoolElement> DensityBackend for Gpu<R, Bool> {
    type Tables = Arc<Tables<R>>;

    fn evaluator(_: &Conditionals, weights: Tensor<Self, 1>, tables: &Self::Tables) -> Box<dyn Evaluator> {
        let weights = on_card(weights);
        Box::new(OnCard { card: Card::of(&weights), weights, tables: tables.clone() })
    }
}

struct OnCard<R: CubeRuntime> {
    card: Card<R>,
    weights: CubeTensor<R>,
    tables: Arc<Tables<R>>,
}

/// Some lattices on the card, with all that their conditionals need.
struct Batch<'a, R: CubeRuntime> {
    card: &'a Card<R>,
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
struct Weighed<R: CubeRuntime> {
    run: Run<R>,
    values: CubeTensor<R>,
    of_series: CubeTensor<R>,
}

fn listed(row: &Row) -> [u32; LISTED_WORDS] {
    let (site, [x, y]) = row.change.map_or((u32::MAX, [0.0; 2]), |change| (change.site as u32, change.spin));
    [row.lattice as u32, row.turn as u32, site, x.to_bits(), y.to_bits()]
}

impl<R: CubeRuntime> OnCard<R> {
    fn batch<'a>(
        &'a self,
        density: &'a Density,
        spins: CubeTensor<R>,
        temperatures: impl Iterator<Item = f32>,
    ) -> Batch<'a, R> {
        let (card, Conditionals { bond, stencil, .. }) = (&self.card, density.model);
        let climate = |temperature: f32| -> [f32; CLIMATE_WORDS] {
            let [first, second] = thermal_inputs(temperature / bond.depth());
            [bond.depth() / temperature, first, second]
        };
        Batch {
            card,
            network: self,
            density,
            stencil: self.tables.stencil(card, stencil),
            order: self.tables.order(card, density.order, stencil.offsets.len()),
            spins,
            climates: card.upload(&temperatures.map(climate).collect::<Vec<_>>()),
            absent: card.nothing(),
        }
    }

    fn upload<'a>(&'a self, density: &'a Density, lattices: &[Lattice]) -> Batch<'a, R> {
        let spins: Vec<&[_]> = lattices.iter().map(|lattice| &lattice.spins[..lattice.size.pow(2)]).collect();
        self.batch(density, self.card.upload(&spins.concat()), lattices.iter().map(|lattice| lattice.temperature))
    }
}

impl<R: CubeRuntime> Batch<'_, R> {
    fn longest_run(&self) -> usize {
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
    fn with_network(&self, run: Run<R>, first_turn: usize, wanted: stack::Wanted) -> Run<R> {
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

    fn weigh(&self, rows: &[Row], wanted: stack::Wanted) -> Weighed<R> {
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
    fn gradients(&self, Weighed { run, of_series, .. }: &Weighed<R>, weights: &[f32]) -> [Option<CubeTensor<R>>; 2] {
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
    fn neighbour_slopes(&self, weighed: &Weighed<R>) -> CubeTensor<R> {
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
    fn draw(&self, turns: Range<usize>, lattices: usize, keys: &CubeTensor<R>, drawn: &CubeTensor<R>) {
        let run = Run { count: lattices * turns.len(), listed: None, wave: turns.clone(), network: None };
        let run = self.with_network(run, turns.start, NO_GRADIENT);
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

impl<R: CubeRuntime> Evaluator for OnCard<R> {
    fn rows_at_once(&self) -> usize {
        ROWS_AT_ONCE
    }

    fn draw(&self, density: &Density, wanted: &[Wanted]) -> Drawn {
        let (card, count, sites) = (&self.card, wanted.len(), density.order.turns.len());
        let batch = self.batch(density, card.empty(count * sites, 2), wanted.iter().map(|sample| sample.temperature));
        let keys = card.upload(&wanted.iter().map(|sample| sample.key.0).collect::<Vec<_>>());
        let drawn = card.empty(count * sites, 2);
        for wave in &density.order.waves {
            let is_learned = wave.start < density.order.learned;
            let at_once = if is_learned { (batch.longest_run() / count).max(1) } else { wave.len() };
            for first in wave.clone().step_by(at_once) {
                batch.draw(first..wave.end.min(first + at_once), count, &keys, &drawn);
            }
        }
        let drawn = card.read_all(&[drawn]);
        let (drawn, _) = drawn[0].as_chunks::<2>();
        let log_density = |lattice: &[[f32; 2]]| lattice.iter().map(|&[_, value]| f64::from(value)).sum();
        Drawn {
            angles: drawn.iter().map(|&[angle, value]| if value.is_nan() { f32::NAN } else { angle }).collect(),
            log_density: drawn.chunks(sites).map(log_density).collect(),
        }
    }

    fn log_conditionals(&self, density: &Density, lattices: &[Lattice], rows: &[Row]) -> Vec<f32> {
        let batch = self.upload(density, lattices);
        let runs = density.runs(rows, batch.longest_run());
        self.card.read_all(&runs.map(|rows| batch.weigh(rows, NO_GRADIENT).values).collect::<Vec<_>>()).concat()
    }

    fn slopes(&self, density: &Density, lattices: &[Lattice]) -> Vec<Sloped> {
        let (batch, rows) = (self.upload(density, lattices), density.all_rows(lattices.len()));
        let (mut values, mut slopes) = (Vec::new(), Vec::new());
        for rows in density.runs(&rows, batch.longest_run()) {
            let weighed = batch.weigh(rows, stack::Wanted { weights: false, input: true });
            slopes.push(batch.neighbour_slopes(&weighed));
            values.push(weighed.values);
        }
        let all = self.card.read_all(&[values, slopes].concat()).concat();
        let (values, slopes) = all.split_at(rows.len());
        let mut sloped: Vec<_> = lattices.iter().map(Sloped::flat).collect();
        for (row, &value, slopes) in itertools::izip!(&rows, values, slopes.chunks(density.model.stencil.offsets.len()))
        {
            sloped[row.lattice].add(&density.order.turns[row.turn], value, slopes.iter().copied());
        }
        sloped
    }

    fn descent(&self, density: &Density, lattices: &[Lattice], weighted: &WeightedRows) -> Descent {
        let batch = self.upload(density, lattices);
        let part = |(rows, weights): (&[Row], &[f32])| {
            let weighed = batch.weigh(rows, stack::Wanted { weights: true, input: false });
            let [gradient, _] = batch.gradients(&weighed, weights);
            let mut read = self.card.read_all(&[weighed.values, gradient.expect("the rows are learned")]);
            Descent { loss: Descent::loss_of(&read[0], weights), gradient: read.swap_remove(1) }
        };
        let at_once = batch.longest_run();
        Descent::sum(weighted.rows.chunks(at_once).zip(weighted.weights.chunks(at_once)).map(part).collect())
    }
}
