{{- $id := list $ "functions" }}
apiVersion: v1
kind: Service
metadata:
  {{- include "refloat.metadata" $id | nindent 2 }}
spec:
  selector:
    {{- include "refloat.selector" $id | nindent 4 }}
  ports:
    - { name: http, port: 8080, targetPort: http }
