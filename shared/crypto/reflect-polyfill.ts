// The bundler runs a CommonJS import only after its importer's other imports, so this one has a module to itself.
import "reflect-metadata";
