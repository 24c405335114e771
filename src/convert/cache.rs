//! Each thread keeps its last programs, so that a call which repeats compiles nothing.

use super::program::{Program, Request, Source};
use crate::error::Result;
use crate::tensor::Tensor;
use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

const CAPACITY: usize = 32;

#[derive(Default)]
struct Cache {
    entries: Vec<Entry>,
    /// The oldest entry, once all are in use.
    next: usize,
}

struct Entry {
    /// The source's element count, which rules out most entries at a glance.
    count: usize,
    request: Box<dyn Any>,
    program: Rc<Program>,
}

thread_local! {
    static CACHE: RefCell<Cache> = RefCell::default();
}

/// The program for a host tensor that reads no file.
#[inline]
pub fn program_for<R: Request>(source: &Tensor, request: &R) -> Result<Rc<Program>> {
    let source = Source { desc: source.desc(), is_lazy: source.is_lazy() };
    let suits = |entry: &&Entry| {
        let own = || entry.program.source();
        entry.count == source.desc.count()
            && own().desc == source.desc
            && own().is_lazy == source.is_lazy
            && entry.request.downcast_ref() == Some(request)
    };
    match CACHE.try_with(|cache| cache.borrow().entries.iter().find(suits).map(|entry| entry.program.clone())) {
        Ok(Some(program)) => Ok(program),
        _ => Ok(remember(Box::new(request.clone()), request.compile(source)?)),
    }
}

fn remember(request: Box<dyn Any>, program: Program) -> Rc<Program> {
    let program = Rc::new(program);
    let entry = Entry { count: program.source().desc.count(), request, program: program.clone() };
    _ = CACHE.try_with(|cache| {
        let Cache { entries, next } = &mut *cache.borrow_mut();
        match entries.get_mut(*next) {
            Some(oldest) => *oldest = entry,
            None => entries.push(entry),
        }
        *next = (*next + 1) % CAPACITY;
    });
    program
}
