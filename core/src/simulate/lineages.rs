//! The living lineages of one genetic background, weighted by the span over which a crossover can hit them.

use super::genealogy::Segment;

pub(super) type Lineage = Vec<Segment>;

#[derive(Debug, Default)]
pub(super) struct Pool {
    lineages: Vec<(Lineage, u64)>,
    /// A complete binary tree of the spans' sums: the root is at 1, and the leaves are the second half. Every
    /// path has one length, so no branch is mispredicted.
    tree: Vec<u64>,
}

impl Pool {
    pub fn len(&self) -> usize {
        self.lineages.len()
    }

    pub fn total_span(&self) -> u64 {
        self.tree.get(1).copied().unwrap_or(0)
    }

    #[inline(always)]
    pub fn push(&mut self, lineage: Lineage, span: u64) {
        if 2 * self.len() >= self.tree.len() {
            self.tree = vec![0; (4 * self.len()).max(128)];
            for index in 0..self.len() {
                self.add(index, self.lineages[index].1);
            }
        }
        self.add(self.len(), span);
        self.lineages.push((lineage, span));
    }

    /// A lineage to change in place. [`Self::set_span`] must follow.
    #[inline(always)]
    pub fn lineage(&mut self, index: usize) -> &mut Lineage {
        &mut self.lineages[index].0
    }

    #[inline(always)]
    pub fn set_span(&mut self, index: usize, span: u64) {
        let before = std::mem::replace(&mut self.lineages[index].1, span);
        self.add(index, span.wrapping_sub(before));
    }

    #[inline(always)]
    pub fn take(&mut self, index: usize) -> Lineage {
        let last_span = self.lineages[self.len() - 1].1;
        let (lineage, span) = self.lineages.swap_remove(index);
        self.add(self.len(), last_span.wrapping_neg());
        self.add(index, last_span.wrapping_sub(span));
        lineage
    }

    /// With all spans laid end to end: the lineage under `offset`, and how far into its span that is.
    #[inline(always)]
    pub fn locate(&self, mut offset: u64) -> (usize, u64) {
        let (mut node, leaves) = (1, self.tree.len() / 2);
        for _ in 0..leaves.ilog2() {
            let left = self.tree[2 * node];
            let passed = left <= offset;
            offset -= std::hint::select_unpredictable(passed, left, 0);
            node = 2 * node + usize::from(passed);
        }
        (node - leaves, offset)
    }

    pub fn drain(&mut self) -> impl Iterator<Item = Lineage> {
        self.tree.fill(0);
        self.lineages.drain(..).map(|(lineage, _)| lineage)
    }

    #[inline(always)]
    fn add(&mut self, index: usize, change: u64) {
        let mut node = self.tree.len() / 2 + index;
        while node > 0 {
            self.tree[node] = self.tree[node].wrapping_add(change);
            node /= 2;
        }
    }
}
