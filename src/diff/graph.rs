//! A run's dataflow: which op made each input, also behind views and through aliases.

use super::kinds::{Kind, is_random, is_update};
use super::values::{element_count, is_activation};
use crate::dump::{OpRecord, OperandRecord};
use crate::hooks::Direction;
use std::collections::{HashMap, HashSet};

/// One output of an op, which is given by its position in the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Output {
    pub op: usize,
    pub number: usize,
}

#[derive(Clone, Copy)]
pub struct Input {
    /// A weight or a program's input has none.
    pub producer: Option<Output>,
    /// The same behind views, casts and copies.
    pub source: Option<Output>,
    /// The op that wrote into its memory since, through another name.
    pub writer: Option<Output>,
    /// The id of the value whose memory it shows.
    pub memory: u64,
}

pub struct Node {
    pub inputs: Vec<Input>,
    /// Whether it only views, casts or copies its first input.
    pub is_view: bool,
    /// Whether it depends on activations or weights, and not only on sizes, positions and masks.
    pub is_data: bool,
    /// For each output.
    pub is_read: Vec<bool>,
}

#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    /// With the number of elements, since an old dump may give one id to several values.
    latest: HashMap<(u64, Option<usize>), Output>,
    memories: HashMap<u64, u64>,
    writers: HashMap<u64, Output>,
    next_index: Option<u64>,
    has_links: bool,
    has_gaps: bool,
}

/// An op and all that leads to it since the last sure pairs.
#[derive(Default)]
pub struct Stretch {
    /// In order, so the op itself is the last.
    pub ops: Vec<usize>,
    /// The sure pairs that it starts from.
    pub starts: Vec<Output>,
    pub is_whole: bool,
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

    pub fn push(&mut self, op: &OpRecord) {
        let (position, kind) = (self.nodes.len(), Kind::of(op));
        let inputs: Vec<_> = op.inputs.iter().map(|input| self.resolve(input)).collect();
        for (record, input) in op.inputs.iter().zip(&inputs) {
            // A token only ties an update to its graph, whose outputs are still results.
            let is_token = record.outline.is_none() && is_update(op);
            for made in [input.producer, input.writer].into_iter().flatten() {
                self.nodes[made.op].is_read[made.number] |= !is_token;
                self.has_links = true;
            }
        }
        self.has_gaps |= self.next_index.is_some_and(|next| op.index > next);
        self.next_index = op.index.checked_add(1);

        let holds_data = |(record, input): (_, &Input)| {
            input.writer.or(input.producer).map_or(is_activation(record), |made| self.nodes[made.op].is_data)
        };
        let is_data = is_random(op) || op.inputs.iter().zip(&inputs).any(holds_data);
        let overwritten = op.inputs.iter().position(|input| input.direction == Direction::InPlace);
        let shown = overwritten.or((kind == Kind::View).then_some(0)).map(|number| inputs[number].memory);
        for (number, output) in op.outputs.iter().enumerate() {
            let made = Output { op: position, number };
            self.latest.insert(key(output), made);
            if let Some(memory) = output.alias_of.map(|id| self.memory(id)).or(shown) {
                self.memories.insert(output.id, memory);
                self.writers.extend((kind != Kind::View).then_some((memory, made)));
            }
        }
        self.nodes.push(Node {
            inputs,
            is_view: kind != Kind::Computes,
            is_data,
            is_read: vec![false; op.outputs.len()],
        });
    }

    fn memory(&self, id: u64) -> u64 {
        self.memories.get(&id).copied().unwrap_or(id)
    }

    fn resolve(&self, input: &OperandRecord) -> Input {
        let (producer, memory) =
            (self.latest.get(&key(input)).copied(), self.memory(input.alias_of.unwrap_or(input.id)));
        let writer =
            self.writers.get(&memory).copied().filter(|writer| producer.is_none_or(|made| made.op < writer.op));
        Input { producer, source: writer.or(producer.and_then(|made| self.source(made))), writer, memory }
    }

    /// The computed value that an output shows.
    pub fn source(&self, output: Output) -> Option<Output> {
        let node = &self.nodes[output.op];
        if node.is_view { node.inputs[0].source } else { Some(output) }
    }

    /// Whether an input without a producer may still come from the run: a filter left ops out, or the ids say nothing.
    pub fn is_partial(&self) -> bool {
        self.has_gaps || (!self.has_links && self.nodes.len() > 1)
    }

    pub fn is_sink(&self, op: usize) -> bool {
        !self.nodes[op].is_read.contains(&true)
    }

    /// Of at most `limit` ops.
    pub fn stretch(&self, op: usize, limit: usize, is_sure: impl Fn(Output) -> bool) -> Stretch {
        let (mut stretch, mut seen, mut next) = (Stretch { ops: vec![op], ..Stretch::default() }, HashSet::new(), 0);
        while next < stretch.ops.len() && stretch.ops.len() < limit {
            for made in self.nodes[stretch.ops[next]].inputs.iter().flat_map(|input| [input.producer, input.writer]) {
                match made {
                    Some(made) if is_sure(made) => stretch.starts.push(made),
                    Some(made) if seen.insert(made.op) => stretch.ops.push(made.op),
                    _ => {}
                }
            }
            next += 1;
        }
        stretch.is_whole = next == stretch.ops.len();
        stretch.ops.sort();
        stretch
    }

    /// The ops of a stretch that compute.
    pub fn steps<'a>(&'a self, stretch: &'a Stretch) -> impl DoubleEndedIterator<Item = usize> + Clone + 'a {
        stretch.ops.iter().copied().filter(|&op| !self.nodes[op].is_view)
    }
}
