SwaggerUIBundle({
  // The page's own address may hold a password, which fetch refuses.
  url: new URL("openapi.json", location.origin + location.pathname).href,
  dom_id: "#routes",
  validatorUrl: null,
  requestInterceptor: (request) => {
    request.headers["X-Requested-With"] = "aspect-fsl";
    return request;
  },
});
