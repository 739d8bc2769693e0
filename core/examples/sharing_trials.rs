//! Simulates species with sweeps of known history, finds their loci, and prints what `sharing` makes of each beside
//! the truth. `verify/run sharing_loci sharing_pairs` sums the rows up.

use std::ops::Range;

use clap::Parser;
use rand::RngExt;
use rand_distr::{Binomial, Poisson};
use rayon::prelude::*;
use sweeplake_core::kernel::random::stream;
use sweeplake_core::method::loci::simulated::{Measured, walk};
use sweeplake_core::method::loci::{Data, Kind, LEVEL, Model, SEGMENT};
use sweeplake_core::method::sharing::{Locus, Region, Shared, Tally, judge, simulated};
use sweeplake_core::method::snps::Counts;
use sweeplake_core::simulate::species::{Snp, Species, Spread, Swept};

const LENGTH: f64 = 2e6;
/// So many neutral chromosomes set the standards of `loci`.
const NEUTRAL: usize = 3;
const POOL_DEPTH: f64 = 40.0;
/// Each sweep has a chromosome to itself, so none overlap by chance, as few would in a genome this long.
const GENOME: f64 = 3e9;
/// A population is swept if the allele has this frequency, and is not if it has under `ABSENT`.
const SWEPT: f64 = 0.5;
const ABSENT: f64 = 0.1;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Task {
    /// A row for each population and pair at each significant locus
    Loci,
    /// A row for each pair of populations that share sweeps only by descent
    Related,
    /// The same, for two populations in which two sweeps in three are parallel
    Parallel,
}

#[derive(Parser)]
struct Options {
    task: Task,
    #[arg(long)]
    species: u64,
    /// The first species' seed. The thresholds were fixed on seeds under 1000
    #[arg(long)]
    seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Form {
    Phased,
    Unphased,
    /// Reads, and a locus that is a single site and names no population. The site is the peak of the phased data.
    Pooled,
}

struct Study {
    seed: u64,
    species: Species,
    sweeps: Vec<(Spread, Swept)>,
    measured: Measured,
    neutral: Vec<Vec<Snp>>,
}

/// Odd seeds have gene flow, with 4Nm of 0.5, 2 or 8.
fn migrants(seed: u64) -> f64 {
    if seed % 2 == 1 { [0.5, 2.0, 8.0][seed as usize % 3] } else { 0.0 }
}

impl Study {
    fn new(seed: u64, populations: usize, spreads: &[Spread]) -> Self {
        let species = Species::related(seed, populations, migrants(seed));
        let neutral: Vec<_> = (0..NEUTRAL as u64).map(|index| species.chromosome(index, LENGTH, None).snps).collect();
        let sweep = |(index, &spread)| Some((spread, species.swept(index, LENGTH, spread)?));
        let sweeps: Vec<(Spread, Swept)> = (0..).zip(spreads).filter_map(sweep).collect();
        let contigs = neutral.iter().chain(sweeps.iter().map(|(_, swept)| &swept.snps));
        let walked: Vec<_> = contigs.map(|snps| walk(&species, snps)).collect();
        let measured = Measured::new(&walked, NEUTRAL).expect("the neutral chromosomes have SNPs");
        Self { seed, species, sweeps, measured, neutral }
    }

    /// The best significant locus of each swept chromosome that has one, with the sweep's place in the list.
    fn judged(&self, form: Form) -> Vec<(usize, Locus, Shared)> {
        let genome = &self.measured.genome;
        let found = self.measured.find(&Model::of(Data::new(form != Form::Unphased, genome.populations()))).loci;
        let bases =
            |segments: &Range<usize>| genome.start(segments.start)..=genome.start(segments.end - 1) + SEGMENT - 1;
        let of_sweep = |index: usize| {
            let mut claimed = found.iter().filter(|own| own.q_value <= LEVEL && own.kind != Kind::Balancing);
            let own = claimed.find(|own| genome.contig(own.summit) == NEUTRAL + index)?;
            let peak = self.measured.peak(own);
            let locus = match form {
                Form::Pooled => {
                    Locus { interval: peak..=peak, footprint: peak..=peak, peak, named: Vec::new(), is_sweep: false }
                }
                _ => Locus {
                    interval: bases(&own.interval),
                    footprint: bases(&(own.body.start.min(own.interval.start)..own.body.end.max(own.interval.end))),
                    peak,
                    named: own.populations.clone(),
                    is_sweep: true,
                },
            };
            let mut region = simulated::region(&self.species, &self.sweeps[index].1.snps, &locus.extent());
            self.degrade(&mut region, form, index);
            let shared = judge(&region, &locus);
            Some((index, locus, shared))
        };
        (0..self.sweeps.len()).filter_map(of_sweep).collect()
    }

    fn degrade(&self, region: &mut Region, form: Form, index: usize) {
        let rng = &mut stream(self.seed, "reads", index as u64);
        let depths = Poisson::new(POOL_DEPTH).expect("the depth is positive");
        for sample in &mut region.populations {
            sample.is_phased = form == Form::Phased;
            if form == Form::Pooled {
                sample.calls.clear();
                for counts in &mut sample.counts {
                    let depth = rng.sample::<f64, _>(depths) as u32;
                    let reads = Binomial::new(depth.into(), counts.share(counts.alt));
                    *counts = reads.map_or(*counts, |reads| Counts { alt: rng.sample(reads) as u32, called: depth });
                }
            }
        }
    }

    /// Hudson's, on the neutral chromosomes.
    fn fst(&self) -> impl Fn([usize; 2]) -> f64 {
        let all = |snps: &Vec<Snp>| simulated::region(&self.species, snps, &(0..=i64::MAX));
        let regions: Vec<Region> = self.neutral.iter().map(all).collect();
        move |[a, b]| {
            let mut within = 0.0;
            let mut between = 0.0;
            let sites = regions.iter().flat_map(|own| own.populations[a].counts.iter().zip(&own.populations[b].counts));
            for (x, y) in sites.filter(|(x, y)| x.called.min(y.called) > 1) {
                let unlike =
                    |own: &Counts| own.share(own.alt) * f64::from(own.called - own.alt) / f64::from(own.called - 1);
                within += unlike(x) + unlike(y);
                between += x.share(x.alt) + y.share(y.alt) - 2.0 * x.share(x.alt) * y.share(y.alt);
            }
            1.0 - within / between
        }
    }
}

fn loci(seed: u64) -> String {
    use Spread::{Convergence, Descent, GeneFlow, Private, Standing};
    let spreads: &[Spread] = match migrants(seed) > 0.0 {
        true => &[GeneFlow, GeneFlow, GeneFlow, Descent, Private],
        false => &[Convergence, Convergence, Convergence, Descent, Private, Standing],
    };
    let study = Study::new(seed, [2, 3, 4, 3, 5][seed as usize % 5], spreads);
    let mut rows = String::new();
    for form in [Form::Phased, Form::Unphased, Form::Pooled] {
        for (index, _, shared) in study.judged(form) {
            let (spread, Swept { frequencies, origins, .. }) = &study.sweeps[index];
            let mut row =
                |of: &str, truth: &str, call: &str| rows += &format!("{form:?}\t{spread:?}\t{of}\t{truth}\t{call}\n");
            for (share, &frequency) in
                shared.shares.iter().zip(frequencies).filter(|own| !(ABSENT..SWEPT).contains(own.1))
            {
                row("population", if frequency >= SWEPT { "swept" } else { "not swept" }, share.status.name());
            }
            let swept: Vec<usize> = (0..origins.len()).filter(|&at| frequencies[at] >= SWEPT).collect();
            for (&a, &b) in swept.iter().flat_map(|a| swept.iter().filter(move |&b| a < b).map(move |b| (a, b))) {
                let found = shared.pairs.iter().find(|pair| pair.populations == [a, b]);
                let truth = if origins[a] == origins[b] { "same" } else { "different" };
                row("pair", truth, found.map_or("not both swept", |pair| pair.comparison.likeness.name()));
            }
            row("locus", "", shared.pattern().name());
        }
    }
    rows
}

fn pairs(seed: u64, populations: usize, spreads: &[Spread]) -> String {
    let study = Study::new(seed, populations, spreads);
    let mut tally = Tally::new(populations);
    study.judged(Form::Phased).iter().for_each(|(_, locus, shared)| tally.add(locus, shared));
    let fst_of = study.fst();
    let row = |pair: [usize; 2]| {
        let fst = fst_of(pair);
        let found = tally.excess(pair, Some(fst), GENOME);
        let either = found.swept[0] + found.swept[1] - found.shared;
        let tests = format!("{}\t{}\t{}", found.expected?, found.p_value?, found.p_convergence?);
        Some(format!("{}\t{fst}\t{either}\t{}\t{tests}\n", migrants(seed), found.shared))
    };
    (0..populations).flat_map(|a| (a + 1..populations).map(move |b| [a, b])).filter_map(row).collect()
}

fn main() {
    let Options { task, species, seed } = Options::parse();
    let rows = |seed: u64| match task {
        Task::Loci => loci(seed),
        Task::Related => pairs(seed, 4, &[Spread::Steady; 36]),
        Task::Parallel => {
            let parallel = if migrants(seed) > 0.0 { Spread::GeneFlow } else { Spread::Convergence };
            pairs(seed, 2, &[Spread::Steady, parallel, parallel].repeat(6))
        }
    };
    match task {
        Task::Loci => println!("form\tspread\tof\ttruth\tcall"),
        _ => println!("migrants\tfst\teither\tshared\texpected\tp_value\tp_convergence"),
    }
    print!("{}", (seed..seed + species).into_par_iter().map(rows).collect::<String>());
}
