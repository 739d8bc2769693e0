//! The weights of the tracts, and how near each model's peaks come on chromosomes long enough for any sweep.

use sweeplake_core::kernel::summary::{mean, median};
use sweeplake_core::method::loci::{Candidate, Data, LEVEL, Model, Placing, SEGMENT};
use sweeplake_core::simulate::species::Selection;

use crate::regression::{Choice, maximise};
use crate::studies::Study;

/// Intervals have 95% of the weight, and must hold this share of the sites.
const LEAST_HELD: f64 = 0.88;

/// Which candidate of a locus is the selected allele, or if that is unseen, is in its segment.
pub fn fit(model: &Model, studies: &[Study]) -> Placing {
    let mut choices = Vec::new();
    for study in studies.iter().filter(|study| study.suits(model)) {
        let Study { whole, planted, .. } = study;
        let mut loci = whole.find(model).loci;
        loci.retain(|locus| locus.score > 0.0);
        for (locus, candidates) in whole.candidates(&loci) {
            let contig = whole.genome.contig(loci[locus].summit);
            let Some((_, site)) =
                planted.iter().find(|(own, site)| *own == contig && site.selection != Selection::Balanced)
            else {
                continue;
            };
            let those = |holds: &dyn Fn(&Candidate) -> bool| {
                Some(candidates.iter().position(holds)?..candidates.iter().rposition(holds)? + 1)
            };
            let happened = those(&|own| own.pos == site.pos && own.is_alt == Some(true))
                .or_else(|| those(&|own| Some(own.segment) == whole.genome.segment(contig, site.pos)));
            let outcomes = candidates.iter().flat_map(Placing::terms).collect();
            choices.extend(happened.map(|happened| Choice { outcomes, happened, weight: 1.0 }));
        }
    }
    let weights = maximise(&choices, Placing::default().0.len());
    Placing(std::array::from_fn(|term| weights[term]))
}

/// Whether every mark is met.
pub fn check(models: &[Model], placing: Placing, studies: &[Study]) -> bool {
    println!(
        "\n| model | placed by | claimed sweeps | median error | mean error | over 100 kb | interval | holds the site |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    let mut holds = true;
    for model in models.iter().filter(|model| model.data != Data::Short) {
        let of_segments = row(model, None, studies);
        holds &= match model.data {
            Data::PhasedOne => {
                let of_tracts = row(model, Some(placing), studies);
                of_tracts.held >= LEAST_HELD && of_tracts.error < of_segments.error
            }
            _ => of_segments.held >= LEAST_HELD,
        };
    }
    holds
}

struct Placed {
    error: f64,
    held: f64,
}

/// Of the best claim on each swept chromosome.
fn row(model: &Model, placing: Option<Placing>, studies: &[Study]) -> Placed {
    let [mut errors, mut widths, mut held] = [const { Vec::new() }; 3];
    for Study { whole, planted, .. } in studies.iter().filter(|study| study.suits(model)) {
        let mut loci = whole.find(model).loci;
        loci.retain(|locus| locus.q_value <= LEVEL);
        placing.into_iter().for_each(|placing| whole.place(placing, &mut loci));
        for (contig, site) in planted.iter().filter(|(_, site)| site.selection != Selection::Balanced) {
            let Some(locus) = loci.iter().find(|locus| whole.genome.contig(locus.summit) == *contig) else { continue };
            errors.push((whole.peak(locus) - site.pos).abs() as f64 / 1000.0);
            widths.push((locus.interval.len() as i64 * SEGMENT) as f64 / 1000.0);
            held.push(whole.genome.segment(*contig, site.pos).is_some_and(|own| locus.interval.contains(&own)).into());
        }
    }
    let placed = Placed { error: mean(&errors), held: mean(&held) };
    let far = errors.iter().filter(|&&error| error > 100.0).count() as f64 / errors.len() as f64;
    println!(
        "| {} | {} | {} | {:.0} kb | {:.0} kb | {:.0}% | {:.0} kb | {:.0}% |",
        model.data,
        placing.map_or("segments", |_| "tracts"),
        held.len(),
        median(&mut errors),
        placed.error,
        100.0 * far,
        median(&mut widths),
        100.0 * placed.held
    );
    placed
}
