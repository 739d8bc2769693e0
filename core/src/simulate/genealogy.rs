//! The trees of a simulated region, built as lineages merge, and the mutations on them.

use rand::RngExt;
use rand_distr::Exp1;

use super::Landscape;
use crate::Haplotypes;
use crate::kernel::bits;
use crate::kernel::random::Stream;

/// Ancestral material over `left..right`, which descends from `node`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Segment {
    pub left: u32,
    pub right: u32,
    pub node: u32,
}

/// Adds later segments to a lineage, and rejoins what a crossover had split.
#[inline(always)]
fn append(lineage: &mut Vec<Segment>, mut later: &[Segment]) {
    if let (Some(last), Some(next)) = (lineage.last_mut(), later.first())
        && (last.right, last.node) == (next.left, next.node)
    {
        last.right = next.right;
        later = &later[1..];
    }
    lineage.extend_from_slice(later);
}

#[derive(Clone, Copy, Debug)]
struct Node {
    time: f64,
    descendants: u32,
    children: [u32; 2],
}

/// The first nodes are the sampled haplotypes. Every other is a coalescence over one interval.
#[derive(Clone, Debug)]
pub struct Genealogy {
    haplotypes: usize,
    landscape: Landscape,
    nodes: Vec<Node>,
    /// The common ancestor of each interval.
    roots: Vec<Segment>,
    /// Positions in bases, and the node below each.
    mutations: Vec<(f64, u32)>,
    /// Mutations fall as one Poisson process over branch area: the mean area between them, and that left to the next.
    mean_area: f64,
    area_left: f64,
    /// Scratch space.
    merged: Vec<Segment>,
}

impl Genealogy {
    pub(super) fn new(haplotypes: usize, landscape: Landscape, mutation_rate: f64, rng: &mut Stream) -> Self {
        let mean_area = 1.0 / mutation_rate;
        let nodes = vec![Node { time: 0.0, descendants: 1, children: [0; 2] }; haplotypes];
        let area_left = mean_area * rng.sample::<f64, _>(Exp1);
        Self {
            haplotypes,
            landscape,
            nodes,
            roots: Vec::new(),
            mutations: Vec::new(),
            mean_area,
            area_left,
            merged: Vec::new(),
        }
    }

    /// Leaves in `b` the material of the common ancestor of two lineages, less what has reached its root, and spoils `a`.
    #[inline(always)]
    pub(super) fn merge(&mut self, a: &mut Vec<Segment>, b: &mut Vec<Segment>, time: f64, rng: &mut Stream) {
        // Most pairs lie apart, and the later then only follows the earlier.
        let a_first = a[a.len() - 1].right <= b[0].left;
        if a_first | (b[b.len() - 1].right <= a[0].left) {
            if a_first {
                std::mem::swap(a, b);
            }
            return append(b, a);
        }
        let mut out = std::mem::take(&mut self.merged);
        out.clear();
        self.interleave(a, b, time, &mut out, rng);
        self.merged = std::mem::replace(b, out);
    }

    fn interleave<'a>(
        &mut self,
        mut a: &'a mut [Segment],
        mut b: &'a mut [Segment],
        time: f64,
        out: &mut Vec<Segment>,
        rng: &mut Stream,
    ) {
        while !a.is_empty() && !b.is_empty() {
            if b[0].left < a[0].left {
                std::mem::swap(&mut a, &mut b);
            }
            let (first, second) = (a[0], b[0]);
            let end = if first.left < second.left {
                let end = first.right.min(second.left);
                // Rejoin what a crossover had split.
                match out.last_mut() {
                    Some(last) if last.right == first.left && last.node == first.node => last.right = end,
                    _ => out.push(Segment { right: end, ..first }),
                }
                if end == first.right {
                    // Lineages overlap little, so long stretches of one pass through as they are.
                    let clear = a.iter().take_while(|segment| segment.right <= second.left).count();
                    out.extend_from_slice(&a[1..clear]);
                    a = &mut a[clear..];
                    continue;
                }
                end
            } else {
                let end = first.right.min(second.right);
                self.coalesce(first.left, end, [first.node, second.node], time, out, rng);
                b[0].left = end;
                b = &mut b[usize::from(end == second.right)..];
                end
            };
            a[0].left = end;
            a = &mut a[usize::from(end == first.right)..];
        }
        append(out, if a.is_empty() { b } else { a });
    }

    #[inline(always)]
    fn coalesce(
        &mut self,
        left: u32,
        right: u32,
        children: [u32; 2],
        time: f64,
        out: &mut Vec<Segment>,
        rng: &mut Stream,
    ) {
        let start = self.landscape.base(left);
        let (span, mut descendants) = (self.landscape.base(right) - start, 0);
        for child in children {
            let node = self.nodes[child as usize];
            descendants += node.descendants;
            self.area_left -= span * (time - node.time);
            while self.area_left < 0.0 {
                self.mutations.push((start + span * rng.random::<f64>(), child));
                self.area_left += self.mean_area * rng.sample::<f64, _>(Exp1);
            }
        }
        let segment = Segment { left, right, node: self.nodes.len() as u32 };
        self.nodes.push(Node { time, descendants, children });
        if descendants as usize == self.haplotypes { self.roots.push(segment) } else { out.push(segment) }
    }

    pub(super) fn finish(mut self) -> Self {
        self.roots.sort_unstable_by_key(|root| root.left);
        // Positions are not negative, so their bits are in their order.
        self.mutations.sort_unstable_by_key(|mutation| mutation.0.to_bits());
        self
    }

    /// The sampled haplotypes under infinite sites; allele 1 is derived.
    pub fn haplotypes(&self) -> Haplotypes {
        // For a small sample, one pass that gives every node its set is quicker than a walk below each mutation.
        match bits::words(self.haplotypes) {
            1..=2 if self.nodes.len() < 1 << 21 => self.haplotypes_by_sets::<2>(),
            3..=4 if self.nodes.len() < 1 << 20 => self.haplotypes_by_sets::<4>(),
            _ => self.haplotypes_by_walks(),
        }
    }

    fn haplotypes_by_sets<const WORDS: usize>(&self) -> Haplotypes {
        let mut sets = vec![[0u64; WORDS]; self.nodes.len()];
        (0..self.haplotypes).for_each(|leaf| bits::set(&mut sets[leaf], leaf));
        for (index, node) in self.nodes.iter().enumerate().skip(self.haplotypes) {
            let [left, right] = node.children.map(|child| sets[child as usize]);
            sets[index] = std::array::from_fn(|word| left[word] | right[word]);
        }
        let mut haplotypes = Haplotypes::new(self.haplotypes);
        for &(position, node) in &self.mutations {
            haplotypes.push(position).iter_mut().zip(sets[node as usize]).for_each(|(to, from)| *to = from);
        }
        haplotypes
    }

    fn haplotypes_by_walks(&self) -> Haplotypes {
        let mut haplotypes = Haplotypes::new(self.haplotypes);
        let mut stack = Vec::new();
        for &(position, node) in &self.mutations {
            let row = haplotypes.push(position);
            stack.push(node);
            while let Some(node) = stack.pop() {
                if (node as usize) < self.haplotypes {
                    bits::set(row, node as usize);
                } else {
                    stack.extend(self.nodes[node as usize].children);
                }
            }
        }
        haplotypes
    }

    /// The true TMRCA in generations of each pair of distinct haplotypes, at a position in bases.
    pub fn pair_times(&self, position: f64, pairs: &[(usize, usize)]) -> Vec<f64> {
        let point = self.landscape.point(position) as u32;
        let root = self.roots[self.roots.partition_point(|root| root.left <= point) - 1].node;
        // In a walk of the leaves from left to right, two leaves meet at the oldest node between them.
        let (mut order, mut between) = (vec![0; self.haplotypes], Vec::new());
        let mut stack = vec![(root, 0.0)];
        while let Some((node, joint)) = stack.pop() {
            if (node as usize) < self.haplotypes {
                order[node as usize] = between.len();
                between.push(joint);
            } else {
                let Node { time, children: [left, right], .. } = self.nodes[node as usize];
                stack.extend([(right, time), (left, joint)]);
            }
        }
        let time = |&(a, b): &(usize, usize)| {
            between[order[a].min(order[b]) + 1..=order[a].max(order[b])].iter().copied().fold(0.0, f64::max)
        };
        pairs.iter().map(time).collect()
    }
}
