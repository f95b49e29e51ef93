// The page's own script tag gives it.
/** @type {(settings: object) => void} */
const show = Reflect.get(window, "SwaggerUIBundle");

show({
  // The page's own address may hold a password, which fetch refuses.
  url: new URL("openapi.json", location.origin + location.pathname).href,
  dom_id: "#routes",
  validatorUrl: null,
  /** @param {{headers: Record<string, string>}} request */
  requestInterceptor: (request) => {
    request.headers["X-Requested-With"] = "aspect-fsl";
    return request;
  },
});
