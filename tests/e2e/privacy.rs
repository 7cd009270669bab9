//! Nobody is published before saying yes, or after saying no.

use crate::support::host::Host;
use crate::support::http::{self, first};
use crate::support::project::{Backend, Project};
use muster_protocol::md5_hex;

on_both_databases!(the_cross_project_id_of_a_request_is_stored_unless_its_key_is_weak);

fn the_cross_project_id_of_a_request_is_stored_unless_its_key_is_weak(backend: Backend) {
    let project = Project::with_app(backend);
    let _server = project.serve();
    let mut host = Host::of_user(&project.url, "ann");
    let info_url = format!("{}am_get_info.php?account_key={}", project.url, host.key);
    let public_id = || first(&http::get(&info_url).text(), "cpid").to_owned();
    let older_id = md5_hex("from another project");
    let expected = md5_hex(format!("{older_id}ann@example.org"));

    host.extra = format!("<cross_project_id>{older_id}</cross_project_id>");
    let reply = host.call(0);
    assert_eq!((first(&reply, "cross_project_id"), first(&reply, "external_cpid")), (&*older_id, &*expected));
    assert_eq!(public_id(), expected);

    let weak_key = first(&http::get(&info_url).text(), "weak_auth").to_owned();
    for (key, id) in
        [(weak_key, md5_hex("a borrower's")), (host.key.clone(), "".into()), (host.key.clone(), "a b".into())]
    {
        (host.key, host.extra) = (key, format!("<cross_project_id>{id}</cross_project_id>"));
        assert_eq!(first(&host.call(0), "cross_project_id"), older_id);
        assert_eq!(public_id(), expected);
    }
}
