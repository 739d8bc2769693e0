//! The living lineages of one genetic background, weighted by the span over which a crossover can hit them.

use super::genealogy::Segment;

pub(super) type Lineage = Vec<Segment>;

#[derive(Debug, Default)]
pub(super) struct Pool {
    lineages: Vec<(Lineage, u64)>,
    /// A Fenwick tree of the spans, from index 1. Its capacity is a power of two.
    tree: Vec<u64>,
}

impl Pool {
    pub fn len(&self) -> usize {
        self.lineages.len()
    }

    pub fn total_span(&self) -> u64 {
        self.tree.last().copied().unwrap_or(0)
    }

    pub fn push(&mut self, lineage: Lineage, span: u64) {
        if self.len() + 1 >= self.tree.len() {
            self.tree = vec![0; (2 * self.len()).next_power_of_two().max(64) + 1];
            for index in 0..self.len() {
                self.add(index, self.lineages[index].1);
            }
        }
        self.add(self.len(), span);
        self.lineages.push((lineage, span));
    }

    pub fn take(&mut self, index: usize) -> Lineage {
        let last_span = self.lineages[self.len() - 1].1;
        let (lineage, span) = self.lineages.swap_remove(index);
        self.add(self.len(), last_span.wrapping_neg());
        self.add(index, last_span.wrapping_sub(span));
        lineage
    }

    /// With all spans laid end to end: the lineage under `offset`, and how far into its span that is.
    pub fn locate(&self, mut offset: u64) -> (usize, u64) {
        let (mut index, mut step) = (0, self.tree.len() / 2);
        while step > 0 {
            let below = self.tree[index + step];
            let passed = below <= offset;
            offset -= if passed { below } else { 0 };
            index += if passed { step } else { 0 };
            step /= 2;
        }
        (index, offset)
    }

    pub fn drain(&mut self) -> impl Iterator<Item = Lineage> {
        self.tree.fill(0);
        self.lineages.drain(..).map(|(lineage, _)| lineage)
    }

    fn add(&mut self, index: usize, change: u64) {
        let mut node = index + 1;
        while let Some(sum) = self.tree.get_mut(node) {
            *sum = sum.wrapping_add(change);
            node += node & node.wrapping_neg();
        }
    }
}
