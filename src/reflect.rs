//! What a kernel declares: its bindings, their layouts, and its overrides.
//!
//! [`Kernel::interface`](crate::Kernel::interface) describes a kernel that has been built, and a
//! [`Translator`](crate::Translator) describes WGSL text with no device.
//!
//! ```
//! let source = "struct Particle { mass: f32, position: vec3f }
//!     @group(0) @binding(0) var<storage, read_write> particles: array<Particle>;
//!     @compute @workgroup_size(64) fn fall(@builtin(global_invocation_id) id: vec3u) {
//!         particles[id.x].position.z -= 1;
//!     }";
//! let interface = isogpu::Translator::new(source).interface()?;
//! let particles = interface.binding("particles").unwrap().layout().unwrap();
//! assert_eq!(particles.stride(), Some(32));
//!
//! let (offset, position) = particles.element().unwrap().find("position").unwrap();
//! assert_eq!((offset, position.name()), (16, "vec3<f32>"));
//! # Ok::<(), isogpu::Error>(())
//! ```

pub use crate::shader::{Binding, BindingKind, Interface, Layout, Member, Override};
