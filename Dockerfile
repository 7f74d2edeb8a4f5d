# The server. Give --build-arg RUNTIME=cuda for a GPU, and mount a bundle at /bundle.
FROM python:3.12 AS build
ARG RUNTIME=cpu
COPY . /source
RUN python -m venv /app && /app/bin/pip install --no-cache-dir "/source[${RUNTIME},serve]" /source/kernels

FROM python:3.12-slim
COPY --from=build /app /app
ENV PATH=/app/bin:$PATH ORT_DISABLE_TELEMETRY=1
USER 10001
EXPOSE 5000
HEALTHCHECK --start-period=120s CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:5000/health', timeout=5)"]
ENTRYPOINT ["seqport", "serve", "--host", "0.0.0.0", "--port", "5000"]
CMD ["/bundle"]
