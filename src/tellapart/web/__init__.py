"""The prediction server and the app: parse a request, call the API, show."""
