//! How many revisions are kept.

use crate::Status;

/// The revisions to delete, oldest first, so that at most `max_history` remain once another is added. The newest
/// deployed revision is spared whatever the limit, and a limit of 0 keeps everything.
pub fn expired(history: &[(u32, Status)], max_history: u32) -> Vec<u32> {
    if max_history == 0 {
        return Vec::new();
    }
    let deployed = history
        .iter()
        .filter(|(_, status)| *status == Status::Deployed)
        .map(|(version, _)| *version)
        .max();
    let mut versions: Vec<u32> = history.iter().map(|(version, _)| *version).collect();
    versions.retain(|version| Some(*version) != deployed);
    versions.sort_unstable();
    versions.truncate((history.len() + 1).saturating_sub(max_history as usize));
    versions
}

#[cfg(test)]
mod tests {
    use super::{Status::*, *};

    #[test]
    fn the_oldest_go_and_the_deployed_one_stays() {
        let healthy = [(3, Deployed), (1, Superseded), (2, Superseded)];
        let failing = [(1, Deployed), (2, Failed), (3, Failed)];
        assert_eq!(expired(&healthy, 0), [0; 0]);
        assert_eq!(expired(&healthy, 4), [0; 0]);
        assert_eq!(expired(&healthy, 3), [1]);
        assert_eq!(expired(&healthy, 1), [1, 2]);
        assert_eq!(expired(&failing, 3), [2]);
        assert_eq!(expired(&failing, 1), [2, 3]);
        assert_eq!(expired(&[(1, Deployed), (2, Deployed)], 2), [1]);
        assert_eq!(expired(&[], 1), [0; 0]);
    }
}
