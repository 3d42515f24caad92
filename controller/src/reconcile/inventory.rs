//! Which objects may exist while a revision is under way.
//!
//! `status.objects` lists the deployed revision's. The ledger's strays are those that a later revision adds or drops,
//! so the objects that are not strays exist however far that revision got.

use std::collections::HashSet;

use hrr_crd::status::{Object, Status};

type Identity = (String, String, String, String);

fn identity(object: &Object) -> Identity {
    let Object { api_version, kind, namespace, name, .. } = object;
    (api_version.clone(), kind.clone(), namespace.clone(), name.clone())
}

fn identities(objects: &[Object]) -> HashSet<Identity> {
    objects.iter().map(identity).collect()
}

/// Notes that a revision with these objects is about to begin.
pub fn expect(status: &mut Status, objects: Vec<Object>) {
    // An uninstall goes by the newest record, even one that failed.
    let kept: HashSet<_> = objects.iter().filter(|object| object.keep).map(identity).collect();
    for object in status.objects.iter_mut().chain(&mut status.ledger.strays) {
        object.keep |= kept.contains(&identity(object));
    }
    let (deployed, wanted) = (identities(&status.objects), identities(&objects));
    let added = objects.into_iter().filter(|object| !deployed.contains(&identity(object)));
    let dropped = status.objects.iter().filter(|object| !wanted.contains(&identity(object)));
    let dropped =
        dropped.map(|object| Object { health: None, message: String::new(), ..object.clone() });
    let mut known = identities(&status.ledger.strays);
    let strays = added.chain(dropped).filter(|object| known.insert(identity(object)));
    status.ledger.strays.extend(strays);
}

/// Objects that an uninstall of any of our revisions would have deleted.
pub fn witnesses(status: &Status) -> Vec<&Object> {
    if status.ledger.deployed.is_none() {
        return status.ledger.strays.iter().collect();
    }
    let strays = identities(&status.ledger.strays);
    status.objects.iter().filter(|object| !strays.contains(&identity(object))).collect()
}

#[cfg(test)]
mod tests {
    use hrr_crd::status::Revision;

    use super::*;

    fn objects(names: &str) -> Vec<Object> {
        names.chars().map(|name| Object { name: name.into(), ..Object::default() }).collect()
    }

    fn names<'a>(objects: impl IntoIterator<Item = &'a Object>) -> String {
        objects.into_iter().map(|object| object.name.as_str()).collect()
    }

    #[test]
    fn only_what_every_revision_has_can_tell_of_an_uninstall() {
        let mut status = Status::default();
        expect(&mut status, objects("ab"));
        assert_eq!(names(witnesses(&status)), "ab");

        status = Status { objects: objects("abc"), ..Status::default() };
        status.ledger.deployed = Some(Revision::default());
        expect(&mut status, objects("abd"));
        expect(&mut status, objects("acd"));
        assert_eq!(names(&status.ledger.strays), "dcb");
        assert_eq!(names(witnesses(&status)), "a");
    }
}
