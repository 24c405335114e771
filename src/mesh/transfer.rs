//! Moves all shards between the host and their devices at once, under one event.

use super::MeshTensor;
use crate::convert::{Destination, Options};
use crate::device::{self, Context, Request};
use crate::error::Result;
use crate::event::Event;
use crate::tensor::{Tensor, TensorRef};
use std::sync::Arc;

impl MeshTensor {
    /// Puts each present shard on the context's device with its mesh id, from the host or from a device.
    pub fn upload(&self, context: &Arc<Context>, request: &Request) -> Result<(Self, Arc<Event>)> {
        self.transfer(request, |request| {
            let place = |shard: &TensorRef, id| match shard.on_device() {
                Some(_) => context.copy(shard, id, request),
                None => Ok(context.upload(shard, id, request)?.0),
            };
            let (ids, mut placed) = (self.sharding().mesh().device_ids(), vec![None; self.shards().len()]);
            for ((index, _), shard) in self.present().zip(Tensor::sharing_downloads(self.shards().iter().flatten())) {
                let result = place(&shard, ids[index]).map_err(|error| error.context(format_args!("shard {index}")))?;
                placed[index] = Some(result);
            }
            Ok(placed)
        })
    }

    /// Replicas are downloaded once, and share the result.
    pub fn download(
        &self,
        options: &Options,
        destination: Destination,
        request: &Request,
    ) -> Result<(Self, Arc<Event>)> {
        self.transfer(request, |request| {
            self.map_shards(|_, shard| device::download(shard, options, destination, request))
        })
    }

    fn transfer(
        &self,
        request: &Request,
        start: impl FnOnce(&Request) -> Result<Vec<Option<TensorRef>>>,
    ) -> Result<(Self, Arc<Event>)> {
        // No shard moves until all have been accepted, so a refused call leaves nothing in flight.
        let (accepted, mut request) = (Event::new(), request.clone());
        request.wait_for.push(accepted.clone());
        let moved = start(&request).and_then(|shards| Self::new(self.sharding().clone(), shards, self.global_shape()));
        accepted.complete(moved.as_ref().map(drop).map_err(Clone::clone));
        let moved = moved?;
        let ready = Event::all(moved.present().map(|(_, shard)| shard.ready()));
        Ok((moved, ready))
    }
}
