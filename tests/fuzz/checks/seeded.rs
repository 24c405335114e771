//! The fuzz targets' checks on seeded inputs, so that they keep working between fuzzing runs.

fn holds_for(inputs: u64, check: fn(&[u8])) {
    for seed in 0..inputs {
        let mut rng = fastrand::Rng::with_seed(seed);
        let data: Vec<u8> = (0..rng.usize(16..200)).map(|_| rng.u8(..)).collect();
        assert!(std::panic::catch_unwind(|| check(&data)).is_ok(), "seed {seed} failed");
    }
}

#[test]
fn dlpack_import() {
    holds_for(20_000, super::dlpack_import::check);
}

#[test]
fn convert() {
    holds_for(30_000, super::convert::check);
}

#[test]
fn checkpoint() {
    holds_for(3_000, super::checkpoint::check);
    let header = br#"{"a\u0000":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}"#;
    super::checkpoint::check(&[&header.len().to_le_bytes()[..], header, &[7]].concat());
}

#[test]
fn gguf() {
    holds_for(5_000, super::gguf::check);
}

#[test]
fn layout() {
    holds_for(20_000, super::layout::check);
}

#[test]
fn model() {
    holds_for(3_000, super::model::check);
}

#[test]
fn dtype() {
    holds_for(2_000, super::dtype::check);
}

#[test]
fn parts() {
    holds_for(300, super::parts::check);
}

#[test]
fn tensorbin() {
    holds_for(2_000, super::tensorbin::check);
}

#[test]
fn dump() {
    holds_for(2_000, super::dump::check);
}
