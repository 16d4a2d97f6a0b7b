//! `isogpu inspect`.

use serde_json::json;

use crate::run_command::Folder;

const KERNEL: &str = "override width: u32;
    @id(3) override gain = 0.1;
    struct Particle { mass: f32, position: vec3f }
    struct Swarm { count: u32, particles: array<Particle> }
    @group(0) @binding(0) var<storage, read_write> swarm: Swarm;
    @group(1) @binding(2) var<uniform> turn: mat3x3f;
    @compute @workgroup_size(width) fn spin() { swarm.particles[0].position *= turn * gain; }
    @compute @workgroup_size(8, 8) fn idle() {}";

#[test]
fn the_text_has_every_entry_point_struct_and_override() {
    let folder = Folder::with_kernel(KERNEL);
    let mut command = folder.command("inspect k.wgsl --set width=64");
    let output = command.env("ISOGPU_DEVICE", "cuda:99").output().unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
    let expected = "\
entry point spin: workgroups of 64 x 1 x 1
  binding  name   kind                 type         size
  0.0      swarm  storage, read_write  Swarm        16 bytes, and 32 an element
  1.2      turn   uniform              mat3x3<f32>  48 bytes, stride 16

entry point idle: workgroups of 8 x 8 x 1

struct Swarm: 16 bytes, and 32 an element
  offset  name       type             size
  0       count      u32              4 bytes
  16      particles  array<Particle>  32 bytes an element

struct Particle: 32 bytes
  offset  name      type       size
  0       mass      f32        4 bytes
  16      position  vec3<f32>  12 bytes

overrides
  id  name   type  default
      width  u32   none: it must be set
  3   gain   f32   0.1
";
    assert_eq!(String::from_utf8(output.stdout).unwrap(), expected);
}

#[test]
fn json_says_the_same_and_an_unset_override_is_no_obstacle() {
    let outcome = Folder::with_kernel(KERNEL)
        .json("inspect k.wgsl --entry spin")
        .succeeds();
    assert!(outcome.remarks.contains("width=1"), "{}", outcome.remarks);
    let entries = outcome.json["entry_points"].as_array().unwrap();
    assert_eq!(
        (entries.len(), &entries[0]["workgroup_size"]),
        (1, &json!([1, 1, 1]))
    );
    assert_eq!(
        entries[0]["bindings"][0],
        json!({
            "name": "swarm", "group": 0, "binding": 0, "kind": "storage", "writable": true, "type": "Swarm",
            "bytes": 16, "stride": 32, "runtime_sized": true, "dtype": null,
        })
    );
    assert_eq!(outcome.json["structs"][1]["members"][1]["offset"], 16);
    assert_eq!(
        outcome.json["overrides"][0],
        json!({ "name": "width", "id": null, "type": "u32", "required": true, "default": null })
    );
}

#[test]
fn mistakes_are_refused() {
    let folder = Folder::with_kernel(KERNEL);
    folder
        .json("inspect k.wgsl --entry spun")
        .is_refused("invalid-argument", "`spin`, `idle`");
    folder
        .json("inspect k.wgsl --set height=1")
        .is_refused("invalid-argument", "`height`");
    folder
        .json("inspect absent.wgsl")
        .is_refused("io", "absent.wgsl");
    folder.write("k.wgsl", "fn helper() {}");
    folder
        .json("inspect k.wgsl")
        .is_refused("invalid-kernel", "no `@compute` entry point");
    folder.write("k.wgsl", "\nfn (");
    folder
        .json("inspect k.wgsl")
        .is_refused("invalid-kernel", "k.wgsl:2");
}
