//! A model in several files, named as `model-00001-of-00003.gguf`. Only the first has the model's metadata.

use super::header;
use crate::checkpoint::file::Contents;
use crate::dtype::DType;
use crate::error::{Result, ensure, error};
use crate::tensor::Tensor;
use std::collections::BTreeMap;
use std::path::Path;

const KEYS: [&str; 3] = ["split.no", "split.count", "split.tensors.count"];

#[derive(Clone, Copy, PartialEq)]
struct Split {
    /// From 0.
    index: u32,
    count: u32,
    tensors: u32,
}

impl Split {
    /// `None` for a whole model. The keys go, since they describe one file.
    fn take(contents: &mut Contents) -> Result<Option<Self>> {
        if contents.metadata.get(KEYS[1]).is_none_or(|count| count == "0" || count == "1") {
            return Ok(None);
        }
        match KEYS.map(|key| contents.metadata.remove(key).and_then(|text| text.parse().ok())) {
            [Some(index), Some(count), Some(tensors)] if index < count && count <= u16::MAX.into() => {
                Ok(Some(Self { index, count, tensors }))
            }
            _ => Err(error!(BadFile, "its {KEYS:?} do not describe a part of a split model")),
        }
    }

    fn ending(self) -> String {
        format!("-{:05}-of-{:05}.gguf", self.index + 1, self.count)
    }
}

/// The whole model of the file at `path`, which has these contents.
pub fn join(path: &Path, mut given: Contents, read_only: bool) -> Result<Contents> {
    let Some(own) = Split::take(&mut given)? else { return Ok(given) };
    let (Split { count, tensors, .. }, ending) = (own, own.ending());
    let Some(stem) = path.file_name().and_then(|name| name.to_str()?.strip_suffix(&ending)) else {
        let number = own.index + 1;
        return Err(error!(BadFile, "it is part {number} of {count}, so its name must end in {ending:?}"));
    };
    let mut joined = Contents::default();
    for due in (0..count).map(|index| Split { index, ..own }) {
        let name = format!("{stem}{}", due.ending());
        let file = path.with_file_name(&name);
        ensure!(!file.try_exists().is_ok_and(|exists| !exists), NotFound, "the part {name:?} is missing");
        let mut add = || {
            if due == own {
                return add_part(&mut joined, std::mem::take(&mut given));
            }
            let mut part = header::parse(&Tensor::of_file(&file, read_only)?)?;
            let (is_due, number) = (Split::take(&mut part)? == Some(due), due.index + 1);
            ensure!(is_due, BadFile, "it is not part {number} of {count} of a model with {tensors} tensors");
            add_part(&mut joined, part)
        };
        add().map_err(|error| error.context(format_args!("the part {name:?}")))?;
    }
    let found = joined.tensors.len();
    ensure!(
        found == tensors as usize,
        BadFile,
        "its parts have {found} tensors, not {tensors}; one is another model's"
    );
    Ok(joined)
}

fn add_part(joined: &mut Contents, part: Contents) -> Result<()> {
    check_quantisation(joined, &part)?;
    for (name, tensor) in part.tensors {
        ensure!(!joined.tensors.contains_key(&name), BadFile, "its tensor {name:?} is in an earlier part too");
        joined.tensors.insert(name, tensor);
    }
    for (key, value) in part.metadata {
        let agrees = joined.metadata.get(&key).is_none_or(|earlier| *earlier == value);
        ensure!(agrees, BadFile, "its metadata {key:?} differs from an earlier part's, so it is another model's");
        joined.metadata.insert(key, value);
    }
    Ok(())
}

/// The dtypes of each kind of matrix that the layers have, such as `attn_q.weight`.
fn dtypes_by_role(contents: &Contents) -> BTreeMap<&str, Vec<DType>> {
    let mut roles = BTreeMap::<_, Vec<_>>::new();
    for (name, tensor) in contents.tensors.iter().filter(|(_, tensor)| tensor.desc().rank() > 1) {
        if let Some((_, role)) = name.strip_prefix("blk.").and_then(|rest| rest.split_once('.')) {
            roles.entry(role).or_default().push(tensor.desc().dtype());
        }
    }
    roles
}

/// Later parts do not name their quantisation. One that mixes dtypes still gives most kinds of matrix the same one in
/// each layer, so a part that changes most of them is from another.
fn check_quantisation(earlier: &Contents, part: &Contents) -> Result<()> {
    const MIN_CHANGED: usize = 3;
    let (known, roles) = (dtypes_by_role(earlier), dtypes_by_role(part));
    let shared = || {
        let both = roles.iter().filter_map(|(role, own)| Some((role, own, known.get(role)?)));
        // Routers and the like stay in float32 in every quantisation.
        both.filter(|(_, own, known)| own.iter().chain(*known).any(|&dtype| dtype != DType::FLOAT32))
    };
    let changed = || shared().filter(|(_, own, known)| !own.iter().any(|dtype| known.contains(dtype)));
    match changed().next().filter(|_| changed().count() >= MIN_CHANGED && 2 * changed().count() > shared().count()) {
        Some((role, own, known)) => Err(error!(
            BadFile,
            "{} of its {} kinds of matrix have other dtypes than in the earlier parts, as {role:?} has {} for {}, so it \
             is from another quantisation; if the model was made so, join its parts with llama-gguf-split --merge",
            changed().count(),
            shared().count(),
            own[0],
            known[0]
        )),
        None => Ok(()),
    }
}
