//! What runs the tasks: the watch on the resources, their index, and the fair queues.

mod index;
mod queue;
mod supervisor;

pub use self::index::{Mailbox, ResourceIndex};
pub use self::queue::{Tenant, Tenants};
pub use self::supervisor::supervise;
