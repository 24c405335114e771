//! Which op made each input of a run.

use crate::hooks::{OpRecord, OperandRecord};
use std::collections::HashMap;

/// One output of an op, which is given by its position in the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Output {
    pub op: usize,
    pub number: usize,
}

#[derive(Default)]
pub struct Graph {
    /// Each op's, for each of its inputs. A weight or a program's input has none.
    producers: Vec<Vec<Option<Output>>>,
    /// With the number of elements, since an old dump may give one id to several values.
    latest: HashMap<(u64, Option<usize>), Output>,
    next_index: Option<u64>,
    has_links: bool,
    has_gaps: bool,
}

pub fn element_count(operand: &OperandRecord) -> Option<usize> {
    operand.outline.as_ref()?.shape.iter().try_fold(1usize, |count, &extent| count.checked_mul(extent.try_into().ok()?))
}

fn key(operand: &OperandRecord) -> (u64, Option<usize>) {
    (operand.id, element_count(operand))
}

impl Graph {
    pub fn of(ops: &[OpRecord]) -> Self {
        let mut graph = Self::default();
        ops.iter().for_each(|op| graph.push(op));
        graph
    }

    /// The producers of the op that comes next, and whether the graph is partial with it.
    pub fn resolve(&self, op: &OpRecord) -> (Vec<Option<Output>>, bool) {
        let producers: Vec<_> = op.inputs.iter().map(|input| self.latest.get(&key(input)).copied()).collect();
        let has_links = self.has_links || producers.iter().any(Option::is_some);
        (producers, self.has_gaps || self.skips(op) || !has_links)
    }

    fn skips(&self, op: &OpRecord) -> bool {
        self.next_index.is_some_and(|next| op.index > next)
    }

    pub fn push(&mut self, op: &OpRecord) {
        let (producers, _) = self.resolve(op);
        self.has_links |= producers.iter().any(Option::is_some);
        self.has_gaps |= self.skips(op);
        self.next_index = op.index.checked_add(1);
        let outputs = op.outputs.iter().enumerate();
        self.latest.extend(outputs.map(|(number, output)| (key(output), Output { op: self.producers.len(), number })));
        self.producers.push(producers);
    }

    pub fn producers(&self, op: usize) -> &[Option<Output>] {
        &self.producers[op]
    }

    /// Whether an input without a producer may still come from the run: a filter left ops out, or the ids say nothing.
    fn is_partial(&self) -> bool {
        self.has_gaps || !self.has_links
    }

    /// The ops whose outputs `op` read. Where that is not known, the one before it.
    pub fn parents(&self, op: usize) -> impl Iterator<Item = usize> {
        let known = self.producers[op].iter().flatten().map(|output| output.op);
        known.chain(op.checked_sub(1).filter(|_| self.is_partial()))
    }
}
