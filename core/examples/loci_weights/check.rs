//! Calibration and power, as Markdown tables.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use sweeplake_core::method::loci::arrays::Tail;
use sweeplake_core::method::loci::simulated::Measured;
use sweeplake_core::method::loci::{Data, LEVEL, Model, Placing, search};
use sweeplake_core::simulate::species::Selection;

use crate::studies::{self, Study};

/// A locus finds a site if its peak is this near.
const NEAR: i64 = 200_000;

/// Whether every mark is met.
pub fn check(
    models: &[Model],
    tail: Tail,
    placing: Placing,
    seeds: Range<u64>,
    cache: Option<&Path>,
) -> std::io::Result<bool> {
    let count = seeds.end - seeds.start;
    let usual = studies::usual(seeds.clone(), true, cache)?;
    let diverse = studies::diverse(seeds.end..seeds.end + count / 2, cache)?;
    let crowded = studies::crowded(seeds.end + count..seeds.end + count + count / 6, cache)?;
    println!(
        "| neutral genomes | model | genomes | with any claim | at most | as one genome, loci with E ≤ 1, 10, 100 |"
    );
    println!("|---|---|---|---|---|---|");
    let mut holds = true;
    for (name, studies) in
        [("usual", &usual), ("ten times the diversity", &diverse), ("20 or 30 populations", &crowded)]
    {
        for model in models.iter().filter(|model| model.data != Data::Short) {
            holds &= calibration(name, model, studies);
        }
    }
    let (claiming, found) = crate::arrays::check(tail, seeds.clone());
    println!("| SNP arrays | windows of iHS | {count} | {claiming} | {} | |", most_claiming(count as f64));
    holds &= claiming <= most_claiming(count as f64);
    println!("\n| model | hard | soft | incomplete | local | balanced | right populations |");
    println!("|---|---|---|---|---|---|---|");
    models.iter().filter(|model| model.data != Data::Short).for_each(|model| power(model, placing, &usual));
    println!("| windows of iHS | | | {:.0}% of {count} | | | |", 100.0 * found as f64 / count as f64);
    let long = studies::long(seeds.start..seeds.start + 3 * count, cache)?;
    holds &= crate::places::check(models, placing, &long);
    Ok(short_inputs(models, &usual) && holds)
}

/// Single chromosomes of 2 Mb, of several populations, with and without the fallback on FST.
fn short_inputs(models: &[Model], studies: &[Study]) -> bool {
    let model_of =
        |data: Data| models.iter().find(|model| model.data == data).cloned().unwrap_or_else(|| Model::of(data));
    let model = model_of(Data::PhasedSeveral);
    let first = |input: &Measured| {
        let findings = search(&input.genome, model.data, model_of, |at| input.measures[at].clone()).findings;
        findings.loci.into_iter().next()
    };
    let studies: Vec<&Study> = studies.iter().filter(|study| study.suits(&model)).collect();
    let claiming =
        studies.iter().filter(|study| first(&study.alone[0]).is_some_and(|locus| locus.q_value <= LEVEL)).count();
    let most = most_claiming(studies.len() as f64);
    let mut sweeps = 0;
    let mut near = [0, 0];
    for study in &studies {
        let selected = study.alone[1..].iter().zip(&study.planted);
        for (input, (_, site)) in selected.filter(|(_, (_, site))| site.selection != Selection::Balanced) {
            sweeps += 1;
            for (count, locus) in near.iter_mut().zip([first(input), input.find(&model).loci.into_iter().next()]) {
                let peak = locus.map(|locus| input.peak(&locus));
                *count += usize::from(peak.is_some_and(|peak| (peak - site.pos).abs() <= NEAR));
            }
        }
    }
    println!(
        "\n| neutral inputs of 2 Mb | with any claim | at most | with a sweep | it comes first | without the fallback on FST |"
    );
    println!("|---|---|---|---|---|---|");
    println!("| {} | {claiming} | {most} | {sweeps} | {} | {} |", studies.len(), near[0], near[1]);
    claiming <= most
}

/// The mark is the nominal share of genomes with a claim, and 2.5 of its standard errors.
fn most_claiming(genomes: f64) -> usize {
    (genomes * LEVEL + 2.5 * (genomes * LEVEL * (1.0 - LEVEL)).sqrt()) as usize
}

fn calibration(name: &str, model: &Model, studies: &[Study]) -> bool {
    let findings: Vec<_> =
        studies.iter().filter(|study| study.suits(model)).map(|study| study.neutral.find(model)).collect();
    let genomes = findings.len() as f64;
    let claiming = findings.iter().filter(|own| own.loci.first().is_some_and(|locus| locus.q_value <= LEVEL)).count();
    let most = most_claiming(genomes);
    let size: f64 = findings.iter().map(|own| own.size).sum();
    let pooled = findings.iter().flat_map(|own| own.loci.iter().map(move |locus| locus.expected / own.size * size));
    let [one, ten, hundred] =
        [1.0, 10.0, 100.0].map(|limit| pooled.clone().filter(|&expected| expected <= limit).count());
    if genomes > 0.0 {
        println!("| {name} | {} | {genomes} | {claiming} | {most} | {one}, {ten}, {hundred} |", model.data);
    }
    claiming <= most
}

fn power(model: &Model, placing: Placing, studies: &[Study]) {
    let mut found: BTreeMap<Selection, Vec<bool>> = BTreeMap::new();
    let mut is_named = Vec::new();
    for Study { whole, planted, .. } in studies.iter().filter(|study| study.suits(model)) {
        let mut loci = whole.find(model).loci;
        if model.data == Data::PhasedOne {
            whole.place(placing, &mut loci);
        }
        for (contig, site) in planted {
            let best = loci.iter().find(|locus| locus.q_value <= LEVEL && whole.genome.contig(locus.summit) == *contig);
            let error = best.map(|locus| (whole.peak(locus) - site.pos).abs());
            found.entry(site.selection).or_default().push(error.is_some_and(|error| error <= NEAR));
            let Some(locus) = best else { continue };
            let mut named = locus.populations.clone();
            named.sort_unstable();
            is_named.push(named == site.populations);
        }
    }
    let share = |cases: &[bool]| match cases.len() {
        0 => "".into(),
        all => format!("{:.0}% of {all}", 100.0 * cases.iter().filter(|&&is| is).count() as f64 / all as f64),
    };
    let kinds = [Selection::Hard, Selection::Soft, Selection::Incomplete, Selection::Local, Selection::Balanced];
    let found = kinds.map(|kind| share(found.entry(kind).or_default())).join(" | ");
    println!("| {} | {found} | {} |", model.data, share(&is_named));
}
