FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X endorsed/internal/cli.release=$VERSION" -o /out/endorsed . \
 && mkdir /out/data

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/endorsed /endorsed
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
ENV PORT=8080 ENDORSED_DATA_DIR=/data
EXPOSE 8080
ENTRYPOINT ["/endorsed"]
CMD ["serve"]
