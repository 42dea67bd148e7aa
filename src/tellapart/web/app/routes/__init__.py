"""The requests that the page makes. One that changes a project answers with the project as it is then."""
