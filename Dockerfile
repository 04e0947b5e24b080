# Any Debian-based image with Node 22.15 or newer and npm.
ARG NODE_IMAGE=node:22-bookworm-slim

FROM ${NODE_IMAGE} AS build
WORKDIR /src
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
RUN node infra/bootstrap/run.mjs bundle /opt/refloat && rm /opt/refloat/azurite.cjs

FROM ${NODE_IMAGE}
COPY infra/image/refloat /usr/local/bin/refloat
COPY --from=build /opt/refloat /opt/refloat
USER 65532:65532
ENTRYPOINT ["refloat"]
