//! Logistic regressions for the odds, conditional ones for the place, and the height of the neutral tail.

use sweeplake_core::kernel::summary::quantile;
use sweeplake_core::method::loci::{Kind, Line, Measure, Measures, Model, Track, find};
use sweeplake_core::simulate::species::Selection;

use crate::regression::{Choice, maximise};
use crate::studies::Study;

/// Places are fitted to the loci above this score.
const PLACED_FROM: f64 = -1.0;

pub fn fit(mut model: Model, studies: &[Study]) -> Model {
    let studies: Vec<&Study> = studies.iter().filter(|study| study.suits(&model)).collect();
    model.lines.iter_mut().for_each(|line| fit_odds(line, &studies));
    model.rate = 1.0;
    model.spread = f64::INFINITY;
    fit_places(&mut model, &studies);
    // The rate is set by the highest neutral peaks, one for every two genomes.
    let highest = studies.len() / 2;
    let mut peaks = Vec::new();
    let mut size = 0.0;
    let mut spreads = Vec::new();
    for Study { neutral, .. } in studies {
        let tracks = neutral.tracks(&model);
        spreads.extend(tracks.iter().map(|track| Track::spread(&track.scores, &neutral.genome.usable).1));
        let findings = find(&neutral.genome, &model, &tracks);
        peaks.extend(findings.loci.iter().map(|locus| locus.score));
        size += findings.size;
    }
    peaks.sort_by(|a, b| b.total_cmp(a));
    spreads.sort_by(f64::total_cmp);
    Model { rate: highest as f64 / size * peaks[highest].exp(), spread: quantile(&spreads, 0.8), ..model }
}

fn is_of(kind: Kind, selection: Selection) -> bool {
    match selection {
        Selection::Hard | Selection::Soft | Selection::Local => {
            matches!(kind, Kind::Complete | Kind::Sweep | Kind::Divergent)
        }
        Selection::Incomplete => matches!(kind, Kind::Ongoing | Kind::Sweep),
        Selection::Balanced => kind == Kind::Balancing,
        Selection::Inversion => false,
    }
}

fn terms(first: f64, terms: &[(Measure, f64)], measures: &Measures, segment: usize) -> Vec<f64> {
    std::iter::once(first).chain(terms.iter().map(|&(measure, _)| measures.of(measure)[segment].into())).collect()
}

/// A selected segment counts 1, each neighbour of a sweep's 1/4, and each neutral segment 1/10.
fn fit_odds(line: &mut Line, studies: &[&Study]) {
    let mut choices = Vec::new();
    let mut add = |terms: Vec<f64>, is_selected: bool, weight: f64| {
        let outcome = usize::from(is_selected);
        choices.push(Choice {
            outcomes: [vec![0.0; terms.len()], terms].concat(),
            happened: outcome..outcome + 1,
            weight,
        });
    };
    for Study { whole, planted, .. } in studies {
        for measures in &whole.measures {
            for segment in whole.genome.controls() {
                // Unremarkable segments are many and alike, so one in ten stands for them.
                let terms = terms(1.0, &line.odds, measures, segment);
                match terms[1..].iter().any(|&term| term > 1.5) {
                    true => add(terms, false, 0.1),
                    false if segment % 10 == 0 => add(terms, false, 1.0),
                    false => {}
                }
            }
        }
        for (contig, site) in planted.iter().filter(|(_, site)| is_of(line.kind, site.selection)) {
            let Some(own) = whole.genome.segment(*contig, site.pos) else { continue };
            let reach = usize::from(line.kind != Kind::Balancing);
            for segment in whole.genome.around(own, reach).filter(|&segment| whole.genome.usable[segment]) {
                for &population in &site.populations {
                    let weight = if segment == own { 1.0 } else { 0.25 };
                    add(terms(1.0, &line.odds, &whole.measures[population], segment), true, weight);
                }
            }
        }
    }
    line.intercept = fit_terms(&choices, &mut line.odds);
}

/// Which segment of a locus holds the site, among the loci that each line leads.
fn fit_places(model: &mut Model, studies: &[&Study]) {
    let mut choices: Vec<Vec<Choice>> = model.lines.iter().map(|_| Vec::new()).collect();
    for Study { whole, planted, .. } in studies {
        let genome = &whole.genome;
        let tracks = whole.tracks(model);
        let loci = find(genome, model, &tracks).loci;
        for (contig, site) in planted {
            let best = loci.iter().find(|locus| genome.contig(locus.summit) == *contig && locus.score > PLACED_FROM);
            let Some((locus, own)) = best.zip(genome.segment(*contig, site.pos)) else { continue };
            let track = &tracks[locus.populations[0]];
            let line = usize::from(track.lines[locus.summit]);
            if (locus.kind == Kind::Balancing) != (site.selection == Selection::Balanced) {
                continue;
            }
            let segments = locus.searched.clone().filter(|&segment| genome.usable[segment]);
            let Some(happened) = segments.clone().position(|segment| segment == own) else { continue };
            let measures = &whole.measures[locus.populations[0]];
            let outcomes =
                segments.flat_map(|at| terms(track.scores[at].into(), &model.lines[line].place, measures, at));
            choices[line].push(Choice { outcomes: outcomes.collect(), happened: happened..happened + 1, weight: 1.0 });
        }
    }
    for (line, choices) in model.lines.iter_mut().zip(choices) {
        line.place_score = fit_terms(&choices, &mut line.place);
    }
}

/// Sets the weights of `rest`, and returns that of the first term.
fn fit_terms(choices: &[Choice], rest: &mut [(Measure, f64)]) -> f64 {
    let weights = maximise(choices, rest.len() + 1);
    rest.iter_mut().zip(&weights[1..]).for_each(|(term, &weight)| term.1 = weight);
    weights[0]
}
