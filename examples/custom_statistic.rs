//! Does the share of common alleles help to find sweeps? This gives the classifier a statistic of one's own.
//!
//! To scan a lake with the result, pass the `Classifier` to `Study::classify_with`.

use std::sync::Arc;

use sweeplake::method::trendsetter::{
    Classifier, Curves, Evaluation, Examples, Focals, Geometry, Needs, Penalty, Settings, Statistic, StatisticSet,
    train,
};
use sweeplake::simulate::scenario::{Class, Scenario};
use sweeplake::{Haplotypes, Result};

/// The share of a window's SNPs whose rarer allele has a frequency of at least 0.2.
#[derive(Debug)]
struct Common;

impl Statistic for Common {
    fn name(&self) -> String {
        "common".into()
    }

    fn curves(&self) -> Vec<String> {
        vec![self.name()]
    }

    fn needs(&self, geometry: &Geometry) -> Needs {
        Needs { snps: geometry.span() + geometry.window / 2, ..Needs::default() }
    }

    fn compute(&self, haplotypes: &Haplotypes, geometry: &Geometry, focals: Focals) -> Curves {
        let is_common =
            |&snp: &usize| (0.2..=0.8).contains(&(haplotypes.allele_count(snp) as f64 / haplotypes.count() as f64));
        let half = geometry.window / 2;
        let share =
            |centre: usize| (centre - half..=centre + half).filter(is_common).count() as f64 / geometry.window as f64;
        Curves::Shared(vec![focals.centres(geometry).map(share).collect()])
    }
}

fn main() -> Result<()> {
    let own: [Arc<dyn Statistic>; 1] = [Arc::new(Common)];
    for names in [&["r2"][..], &["r2", "common"]] {
        let statistics = StatisticSet::resolve(names, &own)?;
        let simulate =
            |seed| Examples::simulate(statistics.clone(), &Scenario::default(), &Class::THREE, 150, seed, &|| {});
        let model = train(simulate(1)?, Settings { penalty: Some(Penalty::default()), ..Settings::default() }, &|| {})?;
        let confusion = Evaluation::new(&Classifier::new(model, &own)?, &simulate(2)?)?.confusion();
        println!(
            "{names:?}: {} of 450 fresh replicates right",
            (0..3).map(|class| confusion[class][class]).sum::<u64>()
        );
    }
    Ok(())
}
