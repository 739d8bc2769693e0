//! How far two carriers of an allele match, on average, from one pass of the PBWT in each direction.

use crate::kernel::multiversion;
use crate::kernel::pbwt::Transform;

/// A match is followed for at most this many ruler sites to a side.
pub(super) const REACH: usize = 400;

/// For REF and for ALT: the mean over pairs of carriers, with both sides added. It is 0 with fewer than two.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Lengths {
    pub sites: [f32; 2],
    pub bases: [f32; 2],
}

/// `rows` has the carriers of ALT at each site, end to end, and `places` the callable bases up to each.
pub(super) fn lengths(rows: &[u64], haplotypes: usize, places: &[f64]) -> Vec<Lengths> {
    let mut lengths = vec![Lengths::default(); places.len()];
    let mut sets: Vec<&[u64]> = rows.chunks_exact(haplotypes.div_ceil(64)).collect();
    let mut places: Vec<i64> = places.iter().map(|&place| place as i64).collect();
    for _ in 0..2 {
        add_side(&sets, haplotypes, &places, &mut lengths);
        sets.reverse();
        places.reverse();
        lengths.reverse();
    }
    lengths
}

/// Over some pairs, the sums of the sites where their matches stop and of those sites' places.
#[derive(Clone, Copy, Default)]
struct Stops {
    sites: i64,
    places: i64,
}

impl Stops {
    #[inline(always)]
    fn add(&mut self, pairs: i64, site: usize, places: &[i64]) {
        self.sites += pairs * site as i64;
        self.places += pairs * places[site];
    }
}

multiversion! {
    /// The sums over all pairs are kept up to date, so only the rarer allele's pairs are listed at each site.
    fn add_side(sets: &[&[u64]], haplotypes: usize, places: &[i64], lengths: &mut [Lengths]) {
        // Site 0 is where the first is.
        let places: Vec<i64> = places.first().into_iter().chain(places).map(|place| (place - places[0]).abs()).collect();
        let pairs = |rows: usize| (rows * rows.saturating_sub(1) / 2) as i64;
        let mut transform = Transform::new(haplotypes);
        let columns = transform.columns();
        // For each site, the pairs whose matches stop there.
        let mut stopped = vec![0; sets.len() + 1];
        stopped[0] = pairs(haplotypes);
        let mut all = Stops::default();
        let mut site = 0;
        for (sets, lengths) in sets.chunks(columns).zip(lengths.chunks_mut(columns)) {
            transform.load(sets);
            for (column, lengths) in lengths.iter_mut().enumerate() {
                site += 1;
                let furthest = site - REACH.min(site);
                if furthest > 0 {
                    let passed = stopped[furthest - 1];
                    stopped[furthest] += passed;
                    all.add(-passed, furthest - 1, &places);
                    all.add(passed, furthest, &places);
                }
                let sides = transform.take_with::<false>(column, site, #[inline(always)] |differs, a, b| {
                    let parted = (a.all() * b.all()) as i64;
                    stopped[differs.max(furthest)] -= parted;
                    all.add(-parted, differs.max(furthest), &places);
                });
                let sides = [sides.others, sides.carriers];
                let rarer = usize::from(sides[1].len() < sides[0].len());
                let mut listed = Stops::default();
                for (differs, pairs) in transform.pairs_within(sides[rarer].clone()) {
                    listed.add(pairs as i64, differs.max(furthest), &places);
                }
                let rest = Stops { sites: all.sites - listed.sites, places: all.places - listed.places };
                for (allele, stops) in [(rarer, listed), (1 - rarer, rest)] {
                    let pairs = pairs(sides[allele].len());
                    let mean = |sum: i64| (sum as f64 / pairs.max(1) as f64) as f32;
                    lengths.sites[allele] += mean(pairs * site as i64 - stops.sites);
                    lengths.bases[allele] += mean(pairs * places[site] - stops.places);
                }
                stopped[site] = (sides[0].len() * sides[1].len()) as i64;
                all.add(stopped[site], site, &places);
            }
        }
    }
}
